"""The summary holds the user's names and the fit's numbers, as text and as HTML."""

import re

import numpy as np
import pandas as pd
import pytest

import rhmm
import zoo
from checks import iterate


def shows(text, value):
    """Whether some printed number is the value, rounded to its own last digit."""
    return any(
        abs(float(number) - value) <= 0.51 * 10.0 ** -len(decimals)
        for number, decimals in re.findall(r"(-?\d+\.(\d+))", text)
    )


@pytest.mark.parametrize(
    "render", [str, lambda summary: summary._repr_html_()], ids=["text", "html"]
)
def test_names_estimates_errors_and_criteria_appear(render):
    controls = pd.DataFrame({"price": zoo.noise(400, seed=1)})
    obs = (zoo.blocks() + 2 * controls["price"]).rename("sales")
    fit = rhmm.fit(obs, controls, num_states=2)
    text = render(fit.summary())
    errors = rhmm.standard_errors(fit.model, obs, controls)

    for word in ("sales", "price", "aic", "bic", "stationary", "duration"):
        assert word in text.lower()
    for value in (
        *(fit.log_likelihood, fit.aic, fit.bic),
        *np.ravel(fit.model.emissions.control_weights),
        *np.ravel(errors["emissions.control_weights"]),
        *rhmm.expected_durations(fit.model),
    ):
        assert shows(text, value)


def test_html_escapes_column_names():
    fit = rhmm.fit(pd.DataFrame({"<b>sales": zoo.blocks()}), num_states=2)
    html = fit.summary()._repr_html_()
    assert "<table" in html
    assert "&lt;b&gt;sales" in html
    assert "<b>sales" not in html


def test_a_missing_error_is_explained():
    assert "bound" in str(rhmm.fit(zoo.blocks(), num_states=2, init="free").summary()).lower()


@pytest.mark.parametrize("name", zoo.MODELS)
def test_every_model_has_a_summary(name):
    fit = iterate(*zoo.one(name, 200))
    assert shows(str(fit.summary()), fit.log_likelihood)
