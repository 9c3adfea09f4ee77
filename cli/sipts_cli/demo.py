"""`sipts demo`: a whole search on the bundled sample."""

import shlex
from typing import Any

from sipts_cli import options
from sipts_cli.output import print_json, say, tell
from sipts_cli.progress import announce_compiling, progress_bar
from sipts_cli.reports import show_result
from sipts_cli.search import run_here

NAME = "demo"


@options.with_settings
def demo(threads: options.Threads = None, as_json: options.AsJson = False, **chosen: Any) -> None:
    """Search a bundled sample of clean and attacked digits, offline, and publish the result as "demo"."""
    from sipts.demo import sample
    from sipts_orchestrator.submit import submit_images

    settings, (clean, attacks) = options.settings_of(chosen), sample()
    announce_compiling()
    tell(f"Searching for filters that expose three attacks on handwritten digits: {', '.join(attacks)}.")
    with options.connect() as store:
        with progress_bar() as bar:
            [job] = submit_images(store, clean, attacks, settings, reserved=True, progress=bar.reading)
        result = run_here(store, [job], threads)[job]
        published = store.models.publish(NAME, result.model)
    if as_json:
        print_json({"job": job, **result.as_json(), "published": str(published)})
        return
    show_result(job, result)
    say()
    say(f"It is published as {published}. Try:")
    for command in (
        ["detect", NAME, str(attacks["fgsm"])],
        ["models", "export", NAME, "--out", "demo.sipts"],
        ["jobs", "show", str(job)],
    ):
        say(f"  sipts {shlex.join(command)}")
    say("And on your own images:")
    say("  sipts search --clean PATH --attack NAME=PATH --out my.sipts")
