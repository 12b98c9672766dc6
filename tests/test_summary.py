"""The summary holds the user's names and the fit's numbers, as text and as HTML."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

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


@pytest.fixture(scope="module")
def vector_fit():
    _, obs, controls = zoo.one("lags_and_controls", 400)
    index = pd.period_range("1920Q1", periods=400, freq="Q")
    obs, controls = (
        pd.DataFrame(obs, index, ["gdp", "rate"]),
        pd.DataFrame(controls, index, [*"ab"]),
    )
    options = {"num_lags": 2, "shared": ["covariances", "a"], "transition_columns": ["b"]}
    return rhmm.fit(obs, controls, num_states=2, **options), obs, controls


def test_a_vector_autoregression_reads_like_a_paper(vector_fit):
    text = str(vector_fit[0].summary())
    block = text.partition("State 1, equation for rate\n")[2].partition("\n\n")[0]
    terms = [line.split()[0] for line in block.splitlines()[2:]]

    assert terms == ["const", "gdp[t-1]", "rate[t-1]", "gdp[t-2]", "rate[t-2]"]
    assert re.search(r"Sample +1920Q1 to 2019Q4\nSequences +1\n", text)
    assert text.count("covariance with rate") == 1
    assert "Shared by all states, equation for gdp" in text
    assert "transitions from state 1 (reference: state 0)" in text


def test_the_frame_has_each_parameter_once_with_its_error(vector_fit):
    fit, obs, controls = vector_fit
    frame, errors = fit.summary().to_frame(), rhmm.standard_errors(fit.model, obs, controls)
    row = frame.query("state == 1 and output == 'gdp' and term == 'rate[t-2]'").squeeze()

    assert len(frame) == fit.num_parameters
    assert frame["state"].isna().sum() == 5
    assert row.part == "emissions"
    assert row.estimate == fit.model.emissions.lag_weights[1, 0, 1]
    assert row.std_err == errors["emissions.lag_weights"][1, 0, 1]
    assert row.p_value == pytest.approx(2 * stats.norm.sf(abs(row.z)))
    assert (row.low, row.high) == pytest.approx(
        stats.norm.interval(0.95, row.estimate, row.std_err)
    )


@pytest.mark.parametrize("unit", [1, 1e4, 1e12])
def test_a_column_keeps_one_format_that_shows_every_error(unit):
    control = zoo.noise(400, seed=1)
    text = str(rhmm.fit(zoo.blocks() + control, unit * control, num_states=2).summary())
    rows = re.findall(r"^(?:const|control 0|variance) +(\S+) +(\S+)", text, re.MULTILINE)

    assert (
        len({re.sub(r"[\d+-]", "0", cell.partition(".")[2]) for row in rows for cell in row}) == 1
    )
    assert len(rows) == 6
    assert all(float(error) > 0 for _, error in rows)
