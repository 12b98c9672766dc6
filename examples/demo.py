"""Fit a switching regression and an autoregressive HMM to real series that statsmodels ships."""

import pandas as pd
from statsmodels.datasets import macrodata, sunspots

import rhmm


def interest_rates():
    print("US Treasury bill rate on inflation and unemployment, by quarter, in two regimes\n")
    table = macrodata.load_pandas().data
    table.index = pd.period_range("1959Q1", periods=len(table), freq="Q")
    table = table.iloc[1:]  # The first quarter has no inflation figure.
    rate, drivers = table["tbilrate"], table[["infl", "unemp"]]

    fit = rhmm.fit(rate, drivers, num_states=2)
    print(fit.summary())

    print("\nThe most likely regimes:")
    states, _ = rhmm.viterbi(fit.model, rate, drivers)
    for state, start, end in zip(*rhmm.segments(states.to_numpy()), strict=True):
        print(f"  {table.index[start]} to {table.index[end - 1]}: state {state}")


def solar_cycle():
    print("Yearly sunspot numbers on their own two previous years, in two regimes\n")
    table = sunspots.load_pandas().data
    years = pd.period_range(str(int(table["YEAR"].iloc[0])), periods=len(table), freq="Y")
    activity = pd.Series(table["SUNACTIVITY"].to_numpy(), index=years, name="sunspots")

    fit = rhmm.fit(activity, num_states=2, num_lags=2)
    print(fit.summary())

    print("\nThe mean forecast:")
    print(rhmm.forecast(fit.model, activity, steps=5).mean.round(1))


if __name__ == "__main__":
    interest_rates()
    print("\n")
    solar_cycle()
