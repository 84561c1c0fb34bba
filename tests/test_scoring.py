import numpy as np
import pytest

import wp_hw
from tests.rigs import NumpyRig
from wp_hw import scoring
from wp_hw.data import Encoding, from_arrays, load, load_for

POINTS = np.random.default_rng(0).uniform(-1, 1, (30, 2))


class OutputRig(NumpyRig):
    def read_outputs(self, inputs):
        return self.outputs(inputs)


class AmplifiedRig(NumpyRig):
    def read_error(self, inputs, targets):
        return 0.4 + 7 * super().read_error(inputs, targets)


def holding_weights(kind, encoding):
    rig = kind(encoding.layers([3]))
    rig.write_weights(np.random.default_rng(1).normal(size=rig.spec.n_weights))
    return rig


@pytest.mark.parametrize(
    ("targets", "reads_a_row"), [(["no", "yes"] * 15, 2), (list("abc") * 10, 3), (POINTS[:, 0], 3), (POINTS, 5)]
)
def test_errors_alone_give_the_answers_that_outputs_do(targets, reads_a_row):
    table = from_arrays(POINTS, targets)
    encoding = Encoding.fit(table)
    rig = holding_weights(AmplifiedRig, encoding)
    blind, seeing = (scoring.predict(r, encoding, table) for r in (rig, holding_weights(OutputRig, encoding)))
    np.testing.assert_allclose(blind.decoded, seeing.decoded, atol=1e-9)
    assert (blind.presentations, rig.presentations, seeing.presentations) == (30 * reads_a_row, 30 * reads_a_row, 30)


def test_score_counts_unknown_classes_as_wrong_and_skips_rows_without_one():
    encoding = Encoding.fit(from_arrays([-1, 1], ["low", "high"]))
    rig = OutputRig((1, 1))
    rig.write_weights(np.array([-1.0, 0.0]))
    score = scoring.score(rig, encoding, load_for(encoding, ([-1, 1, 1, 1, 1], ["LOW", "high", "low", "odd", None])))
    assert score.predictions.labels == ["low", "high", "high", "high", "high"]
    assert (score.rows, score.accuracy, score.confusion.tolist()) == (4, 0.5, [[1, 0], [1, 1]])


def test_a_bad_reading_is_taken_again_and_never_becomes_a_label():
    class Flaky(OutputRig):
        failures = 2

        def read_outputs(self, inputs):
            outputs = self.outputs(inputs)
            if self.failures:
                outputs[0], self.failures = 9.9e37, self.failures - 1
            return outputs

    table = load("xor")
    encoding = Encoding.fit(table)
    rig = holding_weights(Flaky, encoding)
    flaky = scoring.predict(rig, encoding, table)
    assert (flaky.presentations, flaky.labels) == (6, scoring.predict(rig, encoding, table).labels)
    rig.failures = 99
    with pytest.raises(wp_hw.DeviceError, match="overload"):
        scoring.predict(rig, encoding, table)


def test_cross_validation_trains_without_the_rows_that_it_scores():
    table, sizes = from_arrays(POINTS, POINTS[:, 0] > 0), []

    def train(network, data, seed):
        sizes.append((len(data), seed))
        return wp_hw.train(network, data, epochs=100, seed=seed)

    result = scoring.cross_validate(lambda: wp_hw.Simulator((2, 1)), table, 3, seed=4, train=train)
    assert sizes == [(20, 4), (20, 5), (20, 6)]
    assert result.accuracy == pytest.approx(np.mean([fold.score.accuracy for fold in result.folds]))
    assert result.accuracy > 0.8
    assert result.scoring_presentations == 30 < result.presentations <= 6000


def test_cross_validated_regression():
    table = from_arrays(POINTS, 100 + 20 * POINTS[:, 0])
    result = scoring.cross_validate(wp_hw.Simulator((2, 2, 1)), table, 3, epochs=300)
    assert result.r2 > 0.9
    assert result.r2 == pytest.approx(1 - result.rmse**2 / table.targets[0].values.var())


@pytest.mark.parametrize("targets", [POINTS[:, 0], POINTS])
@pytest.mark.parametrize("shape", [np.sqrt, np.log1p, np.square])
def test_a_quantity_is_found_from_an_error_that_is_no_square(shape, targets):
    class Bent(NumpyRig):
        def read_error(self, inputs, targets):
            return shape(super().read_error(inputs, targets))

    table = from_arrays(POINTS, targets)
    encoding = Encoding.fit(table)
    blind, seeing = (scoring.predict(holding_weights(kind, encoding), encoding, table) for kind in (Bent, OutputRig))
    np.testing.assert_allclose(blind.outputs, seeing.outputs, atol=2e-3)


def test_noise_is_not_taken_for_another_kind_of_error():
    rng = np.random.default_rng(0)

    class Noisy(NumpyRig):
        def read_error(self, inputs, targets):
            return super().read_error(inputs, targets) + rng.normal(0, 0.02)

    table = from_arrays(POINTS, POINTS[:, 0])
    encoding = Encoding.fit(table)
    blind, seeing = (scoring.predict(holding_weights(kind, encoding), encoding, table) for kind in (Noisy, OutputRig))
    assert blind.presentations == 30 * 5
    np.testing.assert_allclose(blind.outputs, seeing.outputs, atol=0.06)
