"""Numerical gradient, after Duch and Kordos, "Multilayer Perceptron Trained with Numerical Gradient"."""
