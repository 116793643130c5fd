"""Puts an RBM's weights into a Flax NNX model, and fine-tunes it there."""

import optax
from flax import nnx
from sklearn.datasets import load_digits

import rbm_jax

images, labels = load_digits(return_X_y=True)
images = images / 16
params = rbm_jax.train(images[:1400], width=16, epochs=40, score="reconstruction").model.params

rngs = nnx.Rngs(0)
hidden = nnx.Linear(64, 16, rngs=rngs)
hidden.kernel[...], hidden.bias[...] = params.weights, params.hidden_bias
model = nnx.Sequential(hidden, nnx.sigmoid, nnx.Linear(16, 10, rngs=rngs))
optimizer = nnx.Optimizer(model, optax.adam(0.03), wrt=nnx.Param)


@nnx.jit
def step(model: nnx.Module, optimizer: nnx.Optimizer) -> None:
    cost = optax.softmax_cross_entropy_with_integer_labels
    optimizer.update(model, nnx.grad(lambda model: cost(model(images[:1400]), labels[:1400]).mean())(model))


for _ in range(200):
    step(model, optimizer)
accuracy = float((model(images[1400:]).argmax(1) == labels[1400:]).mean())
print(f"Accuracy on held-out digits: {accuracy:.1%}")
