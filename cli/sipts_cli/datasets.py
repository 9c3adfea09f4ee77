"""`sipts datasets`: stored images."""

from dataclasses import asdict
from functools import partial
from typing import Annotated

import typer

from sipts_cli import options
from sipts_cli.output import facts, print_json, say, table, tell, when
from sipts_cli.progress import progress_bar

app = typer.Typer(help="List, add, inspect and delete stored sets of images.")

Key = Annotated[str, typer.Argument(metavar="DATASET", help="Its number or name.")]


@app.command("list")
def list_datasets(limit: options.Limit = 50, as_json: options.AsJson = False) -> None:
    """List datasets, newest first."""
    with options.connect() as store:
        datasets = store.datasets.page(limit)
    if as_json:
        print_json([asdict(dataset) for dataset in datasets])
    elif datasets:
        rows = ([d.id, d.name, f"{d.images:,}", d.sizes, f"{d.bytes / 1e6:,.1f}", when(d.created)] for d in datasets)
        table(["Dataset", "Name", "Images", "Size", "MB", "Added"], rows)
    else:
        say("No datasets yet. `sipts search` and `sipts datasets add` store them.")


@app.command()
def add(
    paths: Annotated[list[str], typer.Argument(metavar="PATH…", help="Together they make one dataset.")],
    name: Annotated[str | None, typer.Option(help="By default, the end of the first path.")] = None,
    prepared: Annotated[bool, typer.Option("--prepared", help="They have been resized and cropped already.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Store images. Those that are stored already are not stored again."""
    from sipts.images.batch import Unreadable
    from sipts_store.importing import import_dataset

    unreadable: list[Unreadable] = []
    with options.connect() as store, progress_bar() as bar:
        progress = partial(bar.reading, "images")
        dataset, new = import_dataset(
            store, paths, name, progress, left_out=unreadable.append, prepared=prepared, trusted=True
        )
    for item in unreadable:
        tell(f"Left out {item}")
    if as_json:
        print_json({**asdict(dataset), "new": new, "unreadable_files": list(map(asdict, unreadable))})
    else:
        say(f"Dataset {dataset.id}, {dataset.name}, {'now' if new else 'already'} has these {dataset.images:,} images.")


@app.command()
def show(key: Key, as_json: options.AsJson = False) -> None:
    """Show a dataset's counts, and the jobs that use it."""
    with options.connect() as store:
        stored = store.datasets.get(key)
        content, jobs = store.datasets.content(stored.id), store.datasets.used_by(stored.id)
    if as_json:
        print_json({**content.model_dump(exclude={"chunks", "count"}), **asdict(stored), "jobs": jobs})
        return
    examples = f" ({', '.join(content.skipped_names)})" if content.skipped_names else ""
    facts(
        {
            "Dataset": f"{stored.id}, {stored.name}",
            "Images": f"{stored.images:,}, {'colour' if stored.colour else 'grey'}, {stored.sizes}",
            "Prepared": "yes" if content.prepared else "no",
            "Duplicates": f"{content.duplicates:,}",
            "Saved lossily": f"{content.lossy:,}",
            "Saved as": content.saved_as,
            "Skipped files": f"{content.skipped:,}{examples}",
            "Left out": f"{content.unreadable:,}",
            "Added": when(stored.created),
            "Digest": stored.digest,
            "Used by jobs": ", ".join(map(str, jobs)) or "none",
        }
    )
    if content.unreadable_files:
        table(["File", "Cause"], ([item.source, item.error] for item in content.unreadable_files), "Left out")


@app.command()
def delete(key: Key) -> None:
    """Delete a dataset that no job uses, and free its space."""
    with options.connect() as store:
        dataset = store.datasets.get(key)
        store.datasets.delete(dataset.id)
    say(f"Deleted dataset {dataset.id}, {dataset.name}.")
