"""Tiny ONNX networks with seeded weights."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIZE = (32, 16)


class GraphBuilder:
    def __init__(self, seed=0):
        self._rng = np.random.default_rng(seed)
        self._nodes, self._initializers = [], []

    def add_constant(self, values):
        name = f"constant{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def add_weights(self, *shape):
        values = self._rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        return self.add_constant(values.astype(np.float32))

    def add(self, operation, *inputs, name=None, **attributes):
        name = name or f"tensor{len(self._nodes)}"
        self._nodes.append(helper.make_node(operation, inputs, [name], **attributes))
        return name

    def add_convolution(self, x, in_channels, out_channels, stride=1):
        weights = self.add_weights(out_channels, in_channels, 3, 3)
        return self.add("Conv", x, weights, strides=[stride] * 2, pads=[1] * 4)

    def add_reshape(self, x, *shape):
        return self.add("Reshape", x, self.add_constant(np.array(shape, np.int64)))

    def write(self, path, shape, outputs, dtype=TensorProto.FLOAT, inputs=("images",), **options):
        graph = helper.make_graph(
            self._nodes,
            "network",
            [helper.make_tensor_value_info(name, dtype, shape) for name in inputs],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._initializers,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(model, str(path), **options)
        return path


def write_convolutional_network(
    path,
    *,
    seed=0,
    batch_size="N",
    size=SIZE,
    channels_last=False,
    dtype=TensorProto.FLOAT,
    widths=(4, 5, 6, 7),
    **options,
):
    """Write a ResNet with the tensors "stage0", "stage1", ... and an "embedding" of 9 values."""
    builder, in_channels = GraphBuilder(seed), 3
    x = builder.add("Cast", "images", to=TensorProto.FLOAT)
    if channels_last:
        x = builder.add("Transpose", x, perm=[0, 3, 1, 2])
    for stage, width in enumerate(widths):
        stride = 2 if stage else 1
        # As in a bottleneck block, the branch starts at the previous stage's resolution.
        branch = builder.add("Relu", builder.add_convolution(x, in_channels, 2))
        branch = builder.add_convolution(branch, 2, width, stride)
        total = builder.add("Add", branch, builder.add_convolution(x, in_channels, width, stride))
        x, in_channels = builder.add("LeakyRelu", total, name=f"stage{stage}", alpha=0.3), width
    x = builder.add("GlobalAveragePool", x)
    x = builder.add_reshape(x, -1 if batch_size == "N" else batch_size, in_channels)
    builder.add("MatMul", x, builder.add_weights(in_channels, 9), name="embedding")
    shape = [batch_size, *size, 3] if channels_last else [batch_size, 3, *size]
    return builder.write(path, shape, ["embedding"], dtype, **options)


def write_transformer(path):
    """Write a ViT with 8 x 4 patches, a class token and the tensors "block0" to "block5"."""
    builder, width = GraphBuilder(), 6

    def add_heads(tokens, permutation):
        projected = builder.add("MatMul", tokens, builder.add_weights(width, width))
        return builder.add(
            "Transpose", builder.add_reshape(projected, 1, 33, 2, -1), perm=permutation
        )

    x = builder.add("Conv", "images", builder.add_weights(width, 3, 4, 4), strides=[4, 4])
    x = builder.add("Transpose", builder.add_reshape(x, 1, width, 32), perm=[0, 2, 1])
    x = builder.add("Concat", builder.add_weights(1, 1, width), x, axis=1)
    for block in range(6):
        queries, keys, values = (
            add_heads(x, permutation) for permutation in [(0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)]
        )
        attention = builder.add("Softmax", builder.add("MatMul", queries, keys))
        heads = builder.add(
            "Transpose", builder.add("MatMul", attention, values), perm=[0, 2, 1, 3]
        )
        update = builder.add_reshape(heads, 1, 33, width)
        update = builder.add("MatMul", update, builder.add_weights(width, width))
        x = builder.add("Add", x, update, name=f"block{block}")
    builder.add("Gather", x, builder.add_constant(0), axis=1, name="embedding")
    return builder.write(path, [1, 3, *SIZE], ["embedding", "block5"])
