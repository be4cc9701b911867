"""Drives a project through the actions that the page sends, without the page."""

import secrets
import threading
import time

import numpy as np
from PIL import Image

from dipst_tf.projects import results, views
from dipst_tf.studio.actions import Action, apply_action


class GatedWorker:
    """Runs each task in this process, but only while `gate` is set."""

    def __init__(self):
        self.gate = threading.Event()
        self.gate.set()

    def run_task(self, job, task, *arguments):
        while not self.gate.wait(0.005):
            job.raise_if_cancelled()
        return task(*arguments, lambda _: None)

    def stop(self):
        pass


def read_state(project):
    with project.lock:
        return views.build_state(project)


def build_action(state, do, **fields):
    """Return the action that a page which shows `state` would send."""
    shown = {
        "edit": state["edit"],
        "result": state["selected"] or 0,
        "proposal": state["proposal"]["revision"] if state["proposal"] else "",
        "sensitivity": state["choices"]["sensitivity"],
    }
    return Action(do=do, id=secrets.token_hex(8), **shown | fields)


def wait_for_job(project):
    while read_state(project)["job"]:
        time.sleep(0.01)


def send_action(project, do, **fields):
    """Apply an action, wait for any work that it starts, and return the state."""
    apply_action(build_action(read_state(project), do, **fields), project)
    wait_for_job(project)
    return read_state(project)


def read_result(project, number=None):
    """Return the pixels of a result, by default the selected one."""
    return np.array(Image.open(results.get_result_path(project, number or results.get_selected_number(project))))


def reopen_project(repository, project):
    repository.close_project(project)
    return repository.open_project(project.id)
