import json

import numpy as np
import pytest

import sipts
from sipts.detector.gates import worse_than
from sipts.detector.records import CleanFigures


def test_clean_images_alone_are_reported_by_path(cli, model, found, sets):
    paths = "--clean", sets["fresh"], "--clean", sets["signs"]
    report = cli("evaluate", model, *paths, "--json").json
    fresh, signs = (report["clean_paths"][sets[name]] for name in ("fresh", "signs"))
    assert (report["attacks"], report["mean_recall"], report["failed_gates"]) == ({}, None, [])
    assert fresh["fpr"] == sipts.evaluate(found.model, sets["fresh"]).fpr
    assert (fresh["images"], signs["images"] + report["fitted_images_left_out"], signs["fpr"]) == (120, 120, 1)
    assert report["fpr"] == pytest.approx((120 * fresh["fpr"] + signs["images"]) / report["clean_images"])
    shown = cli("evaluate", model, *paths)
    assert (shown.status, sets["fresh"] in shown.out, "jpeg" in shown.out) == (0, True, True)


def test_a_path_that_was_all_fitted_on_cannot_pass_unmeasured(cli, model, found, sets):
    clean = np.load(sets["clean"])
    fitted = next(
        x for x in clean if sipts.evaluate(found.model, [x, np.load(sets["fresh"])[0]]).fitted_images_left_out
    )
    np.save("fitted.npy", fitted[None])
    ran = cli("evaluate", model, "--clean", sets["fresh"], "--clean", "fitted.npy", "--max-fpr", 0.5)
    assert (ran.status, "fitted.npy: the SIPTS was fitted on all" in ran.err) == (2, True)
    assert "fitted on all 1" in cli("evaluate", model, "--clean", "fitted.npy").err


def test_each_attack_and_each_clean_path_must_pass_alone(cli, model, sets):
    good = "evaluate", model, "--clean", sets["fresh"], "--attack", f"signs={sets['signs']}"
    assert cli(*good, "--min-recall", 1, "--max-fpr", 0.3).status == 0
    ran = cli(*good, "--attack", f"none={sets['more']}", "--min-recall", 0.4)
    assert (ran.status, ran.err.count("Failed:"), "recall on none" in ran.err) == (1, 1, True)
    ran = cli(*good, "--clean", sets["dots"], "--max-fpr", 0.5, "--json")
    report = json.loads(ran.out)
    assert (ran.status, report["fpr"] < 0.5, [sets["dots"] in line for line in report["failed_gates"]]) == (
        1,
        True,
        [True],
    )


@pytest.mark.parametrize(
    ("more", "cause"),
    [(["--max-fpr", 5], "0 to 1"), (["--max-fpr", "nan"], "0 to 1"), (["--min-recall", 0.9], "--attack")],
)
def test_a_gate_that_could_not_fail_is_refused(cli, model, sets, more, cause):
    ran = cli("evaluate", model, "--clean", sets["fresh"], *more)
    assert (ran.status, cause in ran.err) == (2, True)


@pytest.fixture
def versions(cli, found, store):
    """The found SIPTS, live; the same again; one that flags nothing; and one that flags everything."""
    for shift in 0, 0, 1e4, -1e4:
        store.models.publish("m", found.model.changed(threshold=found.model.threshold + shift))
    store.models.set_alias("m:1", "live")
    return store.models


def test_versions_are_compared_on_images_that_none_was_fitted_on(cli, found, versions, sets):
    versions.publish("m", found.model.changed(seen=""))
    images = "--clean", sets["clean"], "--attack", f"signs={sets['signs']}"
    first, blind, forgetful = (
        v["measured"] for v in cli("models", "compare", "m:1", "m:3", "m:5", *images, "--json").json.values()
    )
    assert first == forgetful and first["clean_images"] < 120
    assert (first["mean_recall"], blind["mean_recall"]) == (1, 0)
    assert "0.0%" in cli("models", "compare", "m:1", "m:3", *images).out.split("Recall on signs")[1]
    assert "--clean" in cli("models", "compare", "m:1", *images[2:]).err


def test_an_alias_refuses_a_worse_version(cli, versions, sets):
    images = "--unless-worse", "--clean", sets["fresh"], "--attack", f"signs={sets['signs']}"
    for version, cause in (3, "recall on signs falls"), (4, "false positives rise"):
        ran = cli("models", "alias", f"m:{version}", "live", *images)
        assert (ran.status, cause in ran.err, versions.find("m@live").version) == (1, True, 1)
    assert cli("models", "alias", "m:2", "live", *images, "--json").json["aliases"] == ["live"]
    assert "nothing was compared" in cli("models", "alias", "m:3", "new", *images).err
    np.save("one.npy", np.load(sets["signs"])[:1, ::-1])
    assert "too few" in cli("models", "alias", "m:3", "live", *images[:3], "--attack", "x=one.npy").err
    assert [cli("models", "alias", "m:3", "live", *some).status for some in (images[1:], images[:3])] == [2, 2]


def test_a_large_path_cannot_hide_a_small_one_that_got_worse(found):
    def report(scans):
        rates = {"phones": (5000, 0.01), "scans": (50, scans)}
        paths = {path: CleanFigures(images=n, fpr=fpr, fpr_interval=(0, 1)) for path, (n, fpr) in rates.items()}
        return found.model.test.model_copy(update={"clean_paths": paths})

    assert list(worse_than(report(0.2), report(0))) == ["false positives rise from 0.0% to 20.0% on scans"]
    assert list(worse_than(report(0.02), report(0))) == []


def test_with_no_images_an_alias_goes_by_test_figures(cli, found, versions, sets):
    test = found.model.test
    versions.publish("m", found.model.changed(test=test.model_copy(update={"attacks": {"dots": test.attacks["dots"]}})))
    versions.publish("m", sipts.recalibrate(found.model, sets["fresh"]))
    assert "not measured on signs" in cli("models", "alias", "m:5", "live", "--unless-worse").err
    assert "no test figures" in cli("models", "alias", "m:6", "live", "--unless-worse").err
    assert cli("models", "alias", "m:2", "live", "--unless-worse").status == 0


def test_an_alias_that_moved_during_the_measuring_is_left_alone(versions):
    measured = versions.under_alias("m", "live")
    versions.set_alias("m:3", "live")
    with pytest.raises(sipts.SiptsError, match="meanwhile"):
        versions.set_alias("m:2", "live", replacing=measured)
    assert versions.find("m@live").version == 3


def test_a_deleted_alias_is_gone_and_may_be_used_again(cli, versions):
    versions.set_alias("m:2", "live")
    assert cli("models", "delete-alias", "m@live", "--json").json["aliases"] == []
    assert [cli("models", command, "m@live").status for command in ("show", "rollback", "delete-alias")] == [2, 2, 2]
    assert (versions.set_alias("m:4", "live").aliases, len(versions.alias_history("m"))) == (("live",), 3)
    assert "no earlier" in cli("models", "rollback", "m@live").err


def test_a_note_stays_with_its_version_alone(cli, model, sets):
    cli("models", "publish", "m", model, "--note", "[b]new camera")
    cli("models", "recalibrate", "m", "--clean", sets["fresh"], "--publish", "m")
    cli("models", "recalibrate", "m:1", "--clean", sets["fresh"], "--publish", "m", "--note", "again")
    assert [v["lineage"]["note"] for v in cli("models", "list", "--json").json] == ["again", None, "[b]new camera"]
    assert all("[b]new camera" in cli("models", *command).out for command in (["list"], ["show", "m:1"]))
    assert "one line" in cli("models", "publish", "m", model, "--note", "two\nlines").err
