"""From a loss to a step of the weights, on one machine or several."""
