"""Models of many kinds, saved by real Keras and tf-keras and loaded by them again."""

import zipfile

import h5py
import keras
import numpy as np
import pytest
import tf_keras
from weights import contents, load_both, round_trip

both = pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras", "tf-keras"])
RANDOM = np.random.default_rng(1)


def trained(model, x):
    """With optimizer state, and with no variable left at its initial zeros or ones."""
    model.compile("adam", "mse")
    model.fit(x, RANDOM.random(model(x).shape), verbose=0)
    return model


def assert_close(original, restored, x, tolerance=0.05):
    expected, got = (np.asarray(model(x), np.float64) for model in (original, restored))
    assert 0 < np.linalg.norm(got - expected) < tolerance * np.linalg.norm(expected)


def by_label(report):
    return {f"{t['layer']}/{t['variable']}": t for t in report["tensors"]}


def zoo(k):
    k.utils.set_random_seed(1)
    n = k.layers
    shared = n.Dense(64, name="shared")
    inner = k.Sequential([k.Input((64,)), n.Dense(64, name="nested")], name="inner")
    inner.compile("sgd", "mse")
    x = tokens = k.Input((16,), dtype="int32")
    for layer in [
        n.Embedding(100, 64, name="words"),
        n.Reshape((4, 4, 64)),
        n.Conv2D(48, 3, padding="same", use_bias=False, name="conv"),
        n.BatchNormalization(name="batch"),
        n.Conv2DTranspose(40, 3, padding="same", name="up"),
        n.PReLU(name="slopes"),
        n.DepthwiseConv2D(3, padding="same", depth_multiplier=2, name="depth"),
        n.SeparableConv2D(64, 3, padding="same", name="separable"),
        n.ReLU(max_value=float("inf")),
        n.Reshape((16, 64)),
        n.LayerNormalization(name="norm"),
        n.TimeDistributed(n.Dense(64, name="step"), name="each"),
    ]:
        x = layer(x)
    x = n.MultiHeadAttention(4, 16, name="attention")(x, x)
    x = n.GRU(40, return_sequences=True, name="gru")(x)
    x = n.Bidirectional(n.LSTM(32), name="both")(x)
    return k.Model(tokens, n.Dense(3, name="last")(shared(inner(shared(x)))))


@both
def test_built_in_layers(cli, k):
    x = RANDOM.integers(0, 100, (4, 16))
    model = trained(zoo(k), x)
    model.save("zoo.keras")
    report = round_trip(cli, "zoo.keras", "restored.keras", "--quant-size", "8")
    assert_close(*load_both(k, "zoo.keras", "restored.keras"), x)

    # Keras's own variables are the oracle for the names, the roles and the order.
    _, stored = contents("zoo.keras")
    owners = {}
    for layer in reversed(model.layers):
        for variable in layer.weights:
            owners[variable.numpy().tobytes()] = (
                layer.name,
                variable.name.split("/")[-1].split(":")[0],
            )
    tensors = [tensor for tensor in report["tensors"] if tensor["role"] != "metric"]
    assert len(tensors) == len(model.weights)
    for tensor in tensors:
        layer, variable = owners[stored[tensor["name"]].tobytes()]
        assert tensor["layer"].split("/")[0] == layer
        assert variable.endswith(tensor["variable"])
        assert (tensor["codec"] == "packs") == variable.endswith(("kernel", "embeddings"))

    axes = {label: tensor.get("channel_axes") for label, tensor in by_label(report).items()}
    assert axes["words/embeddings"] == [0, 1]
    assert axes["conv/kernel"] == [3, 4]
    assert axes["up/kernel"] == [2, 3]
    assert axes["depth/kernel"] == axes["separable/depthwise_kernel"] == [2, 4]
    assert sorted(a for label, a in axes.items() if a and "attention" in label) == [[1, 3]] * 3 + [
        [2, 3]
    ]
    assert {"inner/nested/kernel", "shared/kernel", "each/step/kernel", "last/kernel"} <= set(axes)


def small(k, dtype="float32"):
    k.utils.set_random_seed(1)
    layers = [k.layers.Dense(width, dtype=dtype, name=f"d{width}") for width in (100, 50)]
    return k.Sequential([k.Input((70,)), *layers])


X = RANDOM.random((4, 70), np.float32)


@both
def test_a_kept_optimizer_goes_on_training(cli, k):
    trained(small(k), X).save("net.keras")
    round_trip(cli, "net.keras", "restored.keras", "--keep-optimizer")
    _, restored = load_both(k, "net.keras", "restored.keras")
    restored.fit(X, np.zeros((4, 50)), verbose=0)
    assert int(restored.optimizer.iterations) == 2


@both
@pytest.mark.filterwarnings("error::UserWarning")
def test_weights_files(cli, k):
    original = trained(small(k), X)
    original.save_weights("net.weights.h5")
    round_trip(cli, "net.weights.h5", "restored.weights.h5")
    restored = small(k)
    restored.load_weights("restored.weights.h5")
    assert_close(original, restored, X, 0.2)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "mixed_float16"])
def test_types(cli, dtype):
    small(keras, dtype).save("net.keras")
    kernel = by_label(round_trip(cli, "net.keras", "restored.keras"))["d100/kernel"]
    assert (kernel["bits"], kernel["dtype"]) == (4, dtype.replace("mixed_float16", "float32"))
    assert_close(*load_both(keras, "net.keras", "restored.keras"), X, 0.2)


@pytest.mark.parametrize("mode", ["int8", "int4", "float8"])
def test_layers_that_keras_quantized_are_untouched(cli, mode):
    model = small(keras)
    model.quantize(mode)
    model.save("net.keras")
    report = round_trip(cli, "net.keras", "restored.keras")
    assert {tensor["reason"] for tensor in report["tensors"]} == {"already quantized"}


@both
def test_vocabularies(cli, k):
    vectorizer = k.layers.TextVectorization(output_mode="tf_idf")
    vectorizer.adapt(["the quick fox", "the lazy dog"])
    k.Sequential([k.Input((1,), dtype="string"), vectorizer, k.layers.Dense(2)]).save("text.keras")
    round_trip(cli, "text.keras", "restored.keras")
    original, restored = load_both(k, "text.keras", "restored.keras")
    assert restored.layers[0].get_vocabulary() == original.layers[0].get_vocabulary()


class Mixer(keras.layers.Layer):
    def build(self, shape):
        self.kernel = self.add_weight((70, 80, 80), "random_normal")
        self.bias = self.add_weight((80, 80), "random_normal")
        self.table = self.add_weight((80, 81), "random_normal")
        self.variance = self.add_weight(
            (80, 81), keras.initializers.RandomUniform(1e-9, 1), trainable=False
        )

    def call(self, x):
        x = keras.ops.einsum("bi,ijk->bjk", x, self.kernel) + self.bias
        return x @ self.table * self.variance


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.blocks = [Mixer(name="mixer"), keras.layers.BatchNormalization(name="scaled")]
        self.head = keras.layers.Dense(64, name="head_norm")

    def call(self, x):
        return self.head(self.blocks[1](self.blocks[0](x)))


def test_custom_layers_in_a_subclassed_model(cli):
    trained(Subclassed(), X).save("net.keras")
    report = round_trip(cli, "net.keras", "restored.keras", "--quant-size", "8")
    reasons = {label.removeprefix("blocks/"): t["reason"] for label, t in by_label(report).items()}
    assert reasons == {
        "mixer/0": "taken for a kernel",
        "mixer/1": "bias",
        "mixer/2": "taken for a kernel",
        "mixer/3": "values unlike a kernel's",
        **{
            f"scaled/{v}": "normalization"
            for v in ("gamma", "beta", "moving_mean", "moving_variance")
        },
        "head_norm/kernel": "taken for a kernel",
        "head_norm/bias": "bias",
    }
    custom = {"Subclassed": Subclassed, "Mixer": Mixer}
    assert_close(*load_both(keras, "net.keras", "restored.keras", custom_objects=custom), X)


@both
def test_names_after_a_layer_that_a_nested_model_shares(cli, k):
    first, shared, last = (k.layers.Dense(4, name=name) for name in ("first", "shared", "last"))
    x = k.Input((4,))
    inner = k.Sequential([k.Input((4,)), shared], name="inner")
    k.Model(x, last(shared(inner(first(x))))).save("net.keras")
    layers = [tensor["layer"] for tensor in cli.report("inspect", "net.keras")["tensors"]]
    assert layers[::2] == ["first", "inner/shared", "last"]


def test_the_paths_of_keras_2_13(cli):
    small(tf_keras).save("new.keras")
    with zipfile.ZipFile("new.keras") as file:
        file.extractall("old")
    with h5py.File("old/model.weights.h5", "a") as file:
        file.move("layers/dense_1", "layers/dense_2")
        file.move("layers", "_layer_checkpoint_dependencies")
    labels = list(by_label(round_trip(cli, "old", "restored")))
    assert labels == ["d100/kernel", "d100/bias", "d50/kernel", "d50/bias"]


def test_a_layer_name_stays_text(cli):
    with h5py.File("net.weights.h5", "w") as file:
        file["layers/dense/vars/0"] = np.ones((2, 2))
        file["layers/dense/vars"].attrs["name"] = "\x1b[2J\x9b層"
    assert cli.report("quantize", "net.weights.h5")["tensors"][0]["layer"] == "\x1b[2J\x9b層"
    assert "\\u001b[2J\\u009b層/kernel" in cli("inspect", "net.uniq")
    assert cli("inspect", "net.uniq", "--json").replace("\n", "").isprintable()


class Scaler(keras.layers.Normalization):
    pass


class Holder(keras.layers.Layer):
    def __init__(self, *values):
        super().__init__()
        self.held = [keras.Variable(value) for value in values]
        self.built = True

    def get_config(self):
        return {}

    def call(self, x):
        return x


def test_what_only_looks_like_a_kernel_stays_exact(cli):
    noise = RANDOM.normal(size=(80, 80)).astype(np.float32)
    scaler = Scaler(axis=(1, 2))
    scaler.adapt(RANDOM.normal(size=(9, 80, 80)) + 10 * noise)
    variance = Holder(np.exp(2 * noise), noise[0])
    mask = Holder(np.triu(np.full_like(noise, -1e9), 1) + noise)
    keras.Sequential([keras.Input((80, 80)), scaler, variance, mask]).save("net.keras")
    report = round_trip(cli, "net.keras", "restored.keras")
    assert [tensor["codec"] for tensor in report["tensors"]] == ["exact"] * 6


def test_kernels_in_unusual_places_are_quantized(cli):
    noise = RANDOM.normal(size=(70, 70)).astype(np.float32)
    layers = [
        keras.layers.SpectralNormalization(keras.layers.Dense(70)),
        Holder(np.int32(3), noise),
    ]
    keras.Sequential([keras.Input((70,)), *layers]).save("net.keras")
    report = round_trip(cli, "net.keras", "restored.keras")
    assert [t["codec"] for t in report["tensors"] if t["shape"] == [70, 70]] == ["packs"] * 3
    assert "check the predictions: holder" in cli("inspect", "small.uniq")


class Gan(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.critic = small(keras)

    def call(self, x):
        return self.critic(x)

    def compile(self, **options):
        super().compile(**options)
        self.d_optimizer, self.g = keras.optimizers.Adam(), keras.optimizers.RMSprop()
        for optimizer in (self.d_optimizer, self.g):
            optimizer.build(self.critic.trainable_variables)


def test_every_optimizer_is_left_out(cli):
    model = Gan()
    model(X)
    model.compile(loss="mse")
    model.save("gan.keras")
    report = cli.report("quantize", "gan.keras")
    assert len(report["tensors"]) == 4
    kept = cli.report("quantize", "gan.keras", "--keep-optimizer", "--dry-run")["tensors"]
    assert sum(tensor["role"] == "optimizer" for tensor in kept) == report["left_out_tensors"]
    cli("dequantize", "gan.uniq")
    models = load_both(keras, "gan.keras", "gan.dequantized.keras", custom_objects={"Gan": Gan})
    assert_close(*models, X, 0.2)


def test_repacked_and_odd_datasets(cli):
    with h5py.File("odd.weights.h5", "w", libver=("v110", "v110")) as file:
        kernel = RANDOM.normal(size=(2100, 1001)).astype(np.float32)
        file.create_dataset("layers/dense/vars/0", data=kernel, compression="gzip", shuffle=True)
        file["layers/dense_1/vars/0"] = np.zeros((0, 3), np.float32)
        file["layers/dense_2/vars/0"] = np.array([[1, np.inf]], np.float32)
        file["layers/dense_3/vars/0"] = np.array([[1, 1e300]])
        file["layers/dense_4/vars/0"] = np.ones((2, 2), ">f4")
        file["vars/0"] = np.array([True, False])
        file["vars/1"] = ["text", "層"]
        file.create_dataset("vars/2", (3,), np.int16, fillvalue=7)
        file.attrs.update(list=["a", "b"], fixed=np.bytes_("abc"), none=np.zeros(0))
    report = round_trip(cli, "odd.weights.h5", "restored.weights.h5")
    assert [t["name"] for t in report["tensors"] if t["codec"] == "packs"] == [
        "layers/dense/vars/0"
    ]


def test_nothing_that_was_deleted_or_linked_is_shipped(cli):
    secret = np.frombuffer(b"secret!!" * 1000, np.uint8)
    with h5py.File("net.weights.h5", "w") as file:
        file["deleted"] = secret
        file["vars/0"] = np.ones(5000)
        file.flush()
        del file["deleted"]
    cli("quantize", "net.weights.h5")
    with zipfile.ZipFile("net.uniq") as file:
        assert b"secret" not in file.read("skeleton.bin")

    with h5py.File("net.weights.h5", "a") as file:
        file["vars/1"] = h5py.ExternalLink("other.h5", "/")
    cli.fails("quantize", "net.weights.h5", "--overwrite", saying="external links")
    with h5py.File("net.weights.h5", "a") as file:
        del file["vars/1"]
        file.create_dataset("vars/1", (8,), np.uint8, external=[("net.uniq", 0, 8)])
    cli.fails("quantize", "net.weights.h5", "--overwrite", saying="in another file")
