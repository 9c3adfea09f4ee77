"""`sipts worker`, with faults that a test switches on through a folder.

usage: python rigged_worker.py FOLDER [alter:FILTER | lack:FILTER] -- OPTIONS
"""

import dataclasses
import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from sipts.engine.tasks import Evaluator
from sipts.filters import registry
from sipts_cli.main import run
from sipts_workers import reply_delivery
from sipts_workers.task_handler import TaskHandler


def rig(folder):
    evaluate, handle = Evaluator.__call__, TaskHandler.handle
    first_results, retry_seconds = {}, reply_delivery.RETRY_SECONDS

    def rules():
        return json.loads((folder / "rules").read_text())

    def applies(rule, task):
        return bool({task.sequence, task.shard} & set(rules().get(rule, ())))

    def rigged_evaluate(self, task):
        with (folder / "begun").open("a") as begun:
            begun.write(json.dumps([os.getpid(), *task]) + "\n")
        time.sleep(rules().get("pace", 0))
        while applies("hold", task):
            time.sleep(0.02)
        if applies("crash", task):
            os.kill(os.getpid(), signal.SIGKILL)
        if applies("fail", task):
            raise ZeroDivisionError("a bad filter")
        if applies("inflate", task):
            return np.zeros(rules()["bytes"], np.uint8)
        if rules().get("replay"):
            if (key := (task.kind, task.shard)) not in first_results:
                first_results[key] = evaluate(self, task)
            return first_results[key]
        return evaluate(self, task)

    def rigged_handle(self, *order):
        reply_delivery.RETRY_SECONDS = rules().get("retry_seconds", retry_seconds)
        if rules().get("twice"):
            handle(self, *order)
        return handle(self, *order)

    Evaluator.__call__, TaskHandler.handle = rigged_evaluate, rigged_handle


def change_filter(how, name):
    found = registry.FILTERS._parts.pop(name)
    if how == "alter":
        registry.FILTERS._parts[name] = dataclasses.replace(found, function=lambda images, *_: images // 2)


if __name__ == "__main__":
    split = sys.argv.index("--")
    rig(Path(sys.argv[1]))
    for change in sys.argv[2:split]:
        change_filter(*change.split(":"))
    sys.exit(run(["worker", *sys.argv[split + 1 :]]))
