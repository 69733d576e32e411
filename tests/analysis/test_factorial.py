from itertools import product

import numpy as np
import polars as pl
import pytest

from tracekit import InputError, TracekitWarning, factorial


def ratios(frame, metric="time_s"):
    return {term: pytest.approx(ratio) for term, ratio in frame.filter(metric=metric)["term", "ratio"].rows()}


def design(names, **metrics):
    rows = [dict(zip(names, cell, strict=True)) for cell in product((0, 1), repeat=len(names))]
    return pl.DataFrame([row | {name: float(of(**row)) for name, of in metrics.items()} for row in rows])


def test_two_switches_worked_out_on_paper():
    found = factorial(pl.DataFrame({"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "time_s": [8.0, 4, 8, 1]}))
    assert ratios(found.effects) == {"a": 0.25, "b": 0.5}
    assert ratios(found.interactions) == {"a × b": 0.25}
    assert found.effects["least", "most"].row(0) == pytest.approx((0.125, 0.5))
    spread = found.spreads.row(0, named=True)
    assert (spread["spread"], spread["best_version"], spread["noise"]) == (pytest.approx(8), "a b", None)


def test_verdicts():
    table = design(
        "abcde",
        time_s=lambda a, b, c, d, e: 0.5**a * 0.8**b * 1.2**d * 0.995**e,
        energy_j=lambda a, b, c, d, e: 0.5**a * 0.9**c * 0.9**d,
    )
    effects = factorial(table).effects
    verdicts = effects.filter(metric="time_s")["verdict"].to_list()
    assert verdicts == [
        "helps both",
        "helps time",
        "helps energy",
        "helps energy, hurts time",
        "no clear effect",
    ]
    assert ratios(effects, "power_w")["b"] == 1.25


def test_intervals_cover_the_truth_about_as_often_as_they_claim():
    random, covered = np.random.default_rng(1), []
    table = pl.concat([design("abc", time_s=lambda a, b, c: 0.9**a * 2 ** (b * c))] * 2)[:-3]
    for _ in range(120):
        noisy = table.with_columns(pl.col("time_s") * np.exp(random.normal(0, 0.05, len(table))))
        effect = factorial(noisy).effects.row(0, named=True)
        covered.append(effect["low"] < 0.9 < effect["high"])
    assert 0.89 < np.mean(covered) < 0.995


def test_a_fraction_names_what_it_cannot_tell_apart():
    half = design("abcd", time_s=lambda a, b, c, d: 2**a * 3**d).filter(pl.sum_horizontal(*"abcd") % 2 == 0)
    found = factorial(half)
    assert ratios(found.effects) == {"a": 2, "b": 1, "c": 1, "d": 3}
    assert found.interactions["term", "aliases"].row(0) == ("a × b", "c × d")


def test_levels_repeats_and_units_of_a_saved_table(saved):
    rows = [
        f"{tile};{unroll};{tile * (1 if unroll == 'ON' else 2)};{tile * (1 if unroll == 'ON' else 2)}"
        for tile in (16, 8, 32)
        for unroll in ("ON", "OFF")
    ]
    found = factorial(saved("Results\nTile;Unroll;Run1 (ms);Run2 (ms)\n" + "\n".join(rows)))
    assert ratios(found.effects) == {"tile 8→16": 2, "tile 8→32": 4, "unroll": 0.5}
    assert found.spreads["runs", "noise_from"].row(0) == (12, "repeats")


def test_a_run_without_a_value_is_left_out():
    with pytest.warns(TracekitWarning, match="1 of 3 runs lack"):
        found = factorial(pl.DataFrame({"a": [0, 1, 1], "time_s": [2.0, None, 1]}))
    assert ratios(found.effects) == {"a": 0.5}


def test_a_cards_own_scheduler_is_no_factor():
    sweep = {"point": [0, 1], "source": "t", "gpu": ["a", "b"], "scheduler": ["lrr", "gto"], "launch": 1}
    found = factorial(pl.DataFrame(sweep | {"time_s": [1.0, 2], "energy_j": 1.0}))
    assert ratios(found.effects) == {"gpu a→b": 2}


def test_a_sweeps_kernels_add_up(tmp_path):
    sweep = {"point": [0, 0, 1, 1], "source": ["g:n=1", "g:n=1", "g:n=2", "g:n=2"], "gpu": "k20"}
    sweep |= {"parameter.n": [1, 1, 2, 2], "launch": [1, 2, 1, 2], "time_s": [1.0, 1, 5, 1], "energy_j": 3.0}
    pl.DataFrame(sweep).write_parquet(tmp_path / "sweep.parquet")
    found = factorial(tmp_path / "sweep.parquet")
    assert found.simulated
    assert ratios(found.effects) == {"parameter.n 1→2": 3}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": [0, 1], "b": [1, 0]}, {}, "b changes only together with a"),
        ({"a": [1, 1]}, {}, "nothing to compare"),
        ({"a": [1, None]}, {}, "a is empty in some rows"),
        ({"a": [0, 1], "time_s": [1.0, 0]}, {}, "not a positive number in 1 of 2"),
        ({"unroll": [0, 1]}, {"factors": ["unrol"]}, "did you mean 'unroll'"),
        ({"a": range(2000), "time_s": 1.0}, {}, "the limit is 1,000"),
    ],
)
def test_what_cannot_be_analysed_says_why(columns, options, message):
    with pytest.raises(InputError, match=message):
        factorial(pl.DataFrame({"time_s": [1.0, 2]} | columns), **options)
