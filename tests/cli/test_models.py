from pathlib import Path

import numpy as np

import sipts


def test_publish_alias_roll_back_and_export(cli, model, sets):
    assert [cli("models", "publish", "m", model, "--json").json["version"] for _ in range(2)] == [1, 2]
    for version in (1, 2):
        assert cli("models", "alias", f"m:{version}", "live").status == 0
    assert cli("models", "rollback", "m@live", "--json").json["version"] == 1
    assert "Rolled back" in cli("models", "list", "m").out
    assert cli("models", "export", "m@live", "--out", "copy.sipts").status == 0
    assert Path("copy.sipts").read_bytes() == model.read_bytes()
    assert cli("detect", "m@live", sets["signs"]).status == 1
    assert "F1 on dots" in cli("models", "compare", "m:1", model).out
    assert "m:3: no such" in cli("models", "show", "m:3").err


def test_the_key_is_never_shown(cli, model, found):
    for more in ([], ["--json"]):
        ran = cli("models", "show", model, *more)
        assert (ran.status, found.model.key in ran.out) == (0, False)


def test_new_models_from_stored_work(cli, search, sets):
    search()
    assert cli("models", "publish", "m", "--job", 1).status == 0
    assert "--out" in cli("models", "assemble", "--job", 1).err
    assembled = cli(
        "models", "assemble", "--job", 1, "--pin", "Median", "--set-size", 1, "--publish", "m", "--json"
    ).json
    assert "median" in [member["sequence"] for member in assembled["members"]]
    assert cli("models", "recalibrate", "m", "--clean", sets["fresh"], "--fpr", 0.05, "--publish", "m").status == 0
    assert cli("models", "add-attack", "m", "--attack", f"dots={sets['dots']}", "--out", "both.sipts").status == 0
    both = sipts.load("both.sipts")
    assert (both.attacks, both.budget.fpr) == (("signs", "dots"), 0.05)


def test_upgrade_and_version(cli):
    assert ["already" in cli("db", "upgrade").out for _ in range(2)] == [False, True]
    assert cli("--version").out.startswith("sipts ")


def test_adding_attacks_keeps_each_of_them_and_a_recalibration(cli, search, sets):
    def grainy(name):
        images = np.load(sets[name])
        np.save(f"{name}.npy", (images + np.random.default_rng(0).integers(-8, 9, images.shape)).astype(np.uint8))
        return f"{name}.npy"

    search("--publish", "m", "--features", "texture")
    recalibrate = "models", "recalibrate", "m:1", "--clean", grainy("fresh"), "--fpr", 0.05
    assert cli(*recalibrate, "--out", "alone.sipts", "--json").json["recall"].keys() == {"signs"}
    np.save("stripes.npy", np.load(sets["more"]) ^ np.arange(20, dtype=np.uint8) % 2 * 16)
    add = "--attack", f"dots={sets['dots']}", "--attack", "stripes=stripes.npy", "--out", "all.sipts"
    assert "give them with --clean" in cli("models", "add-attack", "alone.sipts", *add).err

    assert cli(*recalibrate, "--publish", "m").status == 0
    assert sipts.load("m:1").predict(grainy("more")).mean() > 0.3
    for model in ["m:2"], ["alone.sipts", "--clean", "fresh.npy"]:
        assert cli("models", "add-attack", *model, *add).status == 0
        assert sipts.load("all.sipts").attacks == ("signs", "dots", "stripes")
        assert sipts.load("all.sipts").predict("more.npy").mean() < 0.12


def test_no_path_or_name_is_lost_by_repeating_its_option(cli, model):
    assert "--out was given 2 times" in cli("models", "export", model, "--out", "a", "--out", "b").err
    attack = "attack", "--classifier", "a:b", "--clean", "c", "--out", "d.zip", "--attack", "fgsm", "--attack", "pgd"
    assert "--attack was given 2 times" in cli(*attack).err
