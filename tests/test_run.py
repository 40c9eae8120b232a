"""run.py, with a stand-in for the command that it starts."""

import subprocess
import sys

from tests.needs import ROOT

# Ctrl-C goes to every process of the terminal's group. This command then takes its time, as JupyterLab does.
SLOW_TO_STOP = """
import os, signal, sys, time
signal.signal(signal.SIGINT, lambda *_: None)
os.killpg(0, signal.SIGINT)
time.sleep(1)
sys.exit(7)
"""
RUNNER = """
import signal, sys, run
signal.signal(signal.SIGINT, signal.default_int_handler)
run.PYTHON = sys.executable
sys.exit(run.run(["-c", sys.argv[1]]))
"""


def test_ctrl_c_leaves_the_command_to_stop_by_itself():
    command = [sys.executable, "-c", RUNNER, SLOW_TO_STOP]
    ended = subprocess.run(command, cwd=ROOT, start_new_session=True, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (7, "")
