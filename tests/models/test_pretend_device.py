import subprocess
import sys
from pathlib import Path


def test_every_method_and_benchmark_runs_on_a_device_that_is_not_the_host():
    tests = Path(__file__).with_name("on_pretend_device.py")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", tests]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-6000:]
