"""The package works with nothing but its required dependencies."""

import subprocess
import sys

SCRIPT = """
import sys

class Bare:
    def find_spec(self, name, path=None, target=None):
        required = {"rhmm", "numpy", "narwhals", "threadpoolctl", "tqdm"}
        top = name.partition(".")[0]
        if top not in required | sys.stdlib_module_names and not top.startswith("_sysconfig"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Bare())
import rhmm

y = rhmm.GaussianARHMM(2, 1, 1, seed=0).sample(300, seed=0).obs
y[100] = float("nan")
fit = rhmm.fit(y, num_states=2, num_lags=1)
str(fit.summary("robust"))
rhmm.impute(fit.model, y)
rhmm.forecast(fit.model, y, steps=2).expected_shortfall(0.1)
rhmm.gibbs(fit.model, y, num_samples=2, burn_in=0)
str(rhmm.fit_subjects([y[:150], y[150:]], subjects=[0, 1], guess=fit.model).summary())
rhmm.save(fit.model, "model.rhmm")
rhmm.load("model.rhmm")
"""


def test_the_main_calls_import_no_optional_package(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
