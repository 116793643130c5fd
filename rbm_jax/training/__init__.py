"""One compiled scan over minibatches, for any model, on any set of devices."""
