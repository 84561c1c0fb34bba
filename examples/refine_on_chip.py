"""Train offline with gradients, load the weights on a mismatched chip, and refine them there."""

import wp_hw
from wp_hw import data, scoring

table = data.load("iris")
encoding = data.Encoding.fit(table)
layers = encoding.layers([4])

simulator = wp_hw.Simulator(layers, limit=4)
dataset = encoding.dataset(table, simulator.spec)
offline = wp_hw.backprop(simulator, dataset, epochs=100)
print(f"offline          {scoring.score(simulator, encoding, table).accuracy:.3f}")

chip = wp_hw.AnalogChip(layers, seed=1, mismatch=3)
chip.write_weights(offline.weights)
print(f"loaded on a chip {scoring.score(chip, encoding, table).accuracy:.3f}")

refined = wp_hw.train(chip, dataset, start=offline.weights, epochs=20)
print(f"refined          {scoring.score(chip, encoding, table).accuracy:.3f}, in {refined.presentations} presentations")
