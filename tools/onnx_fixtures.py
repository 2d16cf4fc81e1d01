"""Writes tests/fixtures/onnx. Run it in the environment that tools/check_onnx.py describes."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper, parser
from onnx_models import SMALL, Standardised, export

FOLDER = Path(__file__).parent.parent / "tests/fixtures/onnx"
HEADER = '<ir_version: 9, opset_import: ["" : 20, "mine" : 1]>'
EXPORTS = {
    "mlp": ("script13", "fixed"),
    "resnet": ("script17",),
    "mobilenet": ("script13",),
    "unet": ("script17",),
    "lstm": ("script17",),
    "gru": ("script13",),
    "encoder": ("script17", "fixed"),
    "gpt": ("dynamo18", "dynamo23"),
    "decoder": ("script17",),
}
# The exporter, and the batch size that the file fixes.
FIXED = {
    "resnet": ("script17", 1),
    "unet": ("script17", 1),
    "lstm": ("script17", 3),
    "encoder": ("script17", 1),
    "gpt": ("dynamo23", 1),
    "decoder": ("dynamo18", 1),
}
# Graphs from x, [2, 2], to y, in which the first axis is no batch of independent rows.
MIXING = {
    "max": "top = ReduceMax(x) y = Div(x, top)",
    "softmax": "y = Softmax <axis = 0> (x)",
    "gram": "t = Transpose(x) y = MatMul(x, t)",
    "positions": "table = Constant <value = float[2,1] {1, 2}> () y = Add(x, table)",
    "running": "axis = Constant <value_int = 0> () y = CumSum(x, axis)",
    "regrouped": "to = Constant <value_ints = [1, 4]> () r = Reshape(x, to) s = Softmax(r) "
    "z = Shape(x) y = Reshape(s, z)",
    "unknown": "i = Constant <value = int64[2,1] {1, 0}> () y = GatherND(x, i)",
    "no_rows": "z = Shape(x) y = ConstantOfShape(z)",
}


def save(name: str, model: onnx.ModelProto) -> None:
    (FOLDER / f"{name}.onnx").write_bytes(model.SerializeToString())


def without_notes(path: Path) -> None:
    """The newer exporter notes each node's Python stack, with the paths of the machine."""
    model = onnx.load(path, load_external_data=False)
    for part in (model, model.graph, *model.graph.node, *model.graph.input, *model.graph.output):
        part.ClearField("metadata_props")
    model.graph.ClearField("value_info")
    save(path.stem, model)


def write_exports() -> None:
    for name, exporters in EXPORTS.items():
        model, x = SMALL[name].model(), SMALL[name].input(3)
        for exporter in exporters:
            path, fixed = FOLDER / f"{name}_{exporter}.onnx", exporter == "fixed"
            export(model, x[: 1 if fixed else 2], path, "dynamo18" if fixed else exporter, free_batch=not fixed)
            without_notes(path)
        source = x.requires_grad_() if x.is_floating_point() else model.get_parameter("tokens.weight")
        y = model(x)
        (slope,) = torch.autograd.grad(y.sin().sum(), source)
        for part, tensor in {"x": x, "y": y, "slope": slope}.items():
            np.save(FOLDER / f"{name}_{part}.npy", tensor.detach().numpy())
    fresh = torch.nn.Sequential(torch.nn.LayerNorm(2), torch.nn.LayerNorm(2)).eval()
    export(fresh, torch.ones(1, 2), FOLDER / "fresh.onnx", "script17")


def write_fixed_batches() -> None:
    for name, (exporter, batch) in FIXED.items():
        path = FOLDER / f"{name}_batch{batch}.onnx"
        export(SMALL[name].model(), SMALL[name].input(batch), path, exporter, free_batch=False)
        without_notes(path)
    for name, body in MIXING.items():
        save(f"mixing_{name}", parser.parse_model(f"{HEADER} g (float[2,2] x) => (float[?,?] y) {{ {body} }}"))
    save("max_of_one", parser.parse_model(f"{HEADER} g (float[1,2] x) => (float[1,2] y) {{ {MIXING['max']} }}"))
    for steps in 1, 2:
        export(torch.nn.GRU(1, 2), torch.ones(steps, 1, 1), FOLDER / f"gru_steps{steps}.onnx", "script17", False)


def write_roles() -> None:
    """The newer exporter's notes say which tensors are parameters, so all but those of the nodes are kept."""
    for exporter in "script17", "dynamo18":
        path = FOLDER / f"standardised_{exporter}.onnx"
        export(Standardised().eval(), torch.ones(2, 3), path, exporter)
        model = onnx.load(path)
        for node in model.graph.node:
            node.ClearField("metadata_props")
        save(path.stem, model)
        path.with_suffix(".onnx.data").unlink(missing_ok=True)


def write_functions() -> None:
    def model(body: str, *functions: str, header: str = HEADER) -> onnx.ModelProto:
        own = " ".join(f'<domain: "mine", opset_import: ["" : 20]> {function}' for function in functions)
        return parser.parse_model(f"{header} g (float[N] x) => (float[N] y) {{ {body} }} {own}")

    leak = "Leak <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"
    negate, same = "F (a) => (b) { b = Neg(a) }", "F (a) => (b) { b = Identity(a) }"
    save("function_default", model("a = mine.Leak(x) y = mine.Leak <slope = 0.25> (a)", leak))
    save("function_twice", model("y = mine.F(x)", negate, same))
    save("function_opset", model("y = mine.F(x)", negate, header=HEADER.replace("20", "12")))
    older = model("y = mine.F(x)", negate, header=HEADER.replace("20", "13"))
    older.functions[0].opset_import[0].version = 17
    save("function_near_opset", older)
    save("function_inputs", model("y = mine.F(x, x)", negate))
    save("stray_reference", model("y = LeakyRelu <alpha: float = @slope> (x)"))
    save("future", model("y = Neg(x)", header=HEADER.replace("9", "99")))
    overloaded = model("a = mine.F(x) b = mine.F(x) y = Sub(a, b)", negate, same, header=HEADER.replace("9", "10"))
    for k, overload in enumerate(["negate", "same"]):
        overloaded.functions[k].overload = overloaded.graph.node[k].overload = overload
    save("function_overloads", overloaded)
    overloaded.graph.node[1].overload = "other"
    save("function_no_overload", overloaded)
    lengths = "n = Shape(x) top = Constant <value_ints = [40]> () m = Max(n, top) f = Cast <to = 1> (m) y = Div(x, f)"
    save("by_length", model(lengths))


def write_operators() -> None:
    """One graph that applies many operators to x, [2, 4, 5, 6], and gives each result."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []
    rng = np.random.default_rng(0)

    def add(op: str, *inputs: Any, **attributes: Any) -> str:
        names = []
        for given in inputs:
            if not isinstance(given, str):
                array = np.asarray(given)
                array = array.astype(np.float32) if array.dtype == np.float64 else array
                constants.append(numpy_helper.from_array(array, f"c{len(constants)}"))
            names.append(given if isinstance(given, str) else constants[-1].name)
        nodes.append(helper.make_node(op, names, [f"{op}{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    x = add("Slice", "x", [0, -1], [1, -9], [0, 3], [1, -2])
    whole = add("Cast", add("Mul", x, 9.0), to=onnx.TensorProto.INT32)
    add("Round", [0.5, 2.5, -1.5])
    add("Div", whole, np.int32(-4))
    add("Mod", whole, np.int32(-4))
    add("Cast", x, to=onnx.TensorProto.FLOAT16)
    for op in "Celu", "Softsign", "Shrink", "ThresholdedRelu", "Hardmax", "LpNormalization", "ReduceL1", "NonZero":
        add(op, x)
    add("ArgMax", add("Floor", x), axis=2, select_last_index=1)
    add("CumSum", x, 2, exclusive=1, reverse=1)
    add("Pad", x, [1, -1, 2, 1], "", [2, 3], mode="edge")
    add("GatherND", x, [[[3, -1], [0, 2]]], batch_dims=1)
    add("ScatterND", x, [[0, 1, 1], [0, 1, 1]], rng.random((2, 3)), reduction="add")
    add("ScatterElements", x, [[[[2, -1]]]], [[[[1.0, 2.0]]]], axis=3, reduction="add")
    add("Compress", x, [False, True, True], axis=1)
    add("OneHot", [[1, -1]], 3, [2.0, 5.0], axis=1)
    add("SpaceToDepth", add("DepthToSpace", x, blocksize=2, mode="CRD"), blocksize=2)
    add("Gemm", rng.random((3, 2)), rng.random((3, 4)), [[1.0], [2.0]], transA=1, alpha=0.5, beta=2.0)
    add("Conv", x, rng.random((2, 4, 2, 2)), auto_pad="SAME_LOWER", strides=[2, 2])
    add("ConvTranspose", x, rng.random((4, 1, 3, 3)), auto_pad="SAME_UPPER", strides=[2, 2])
    add("MaxPool", x, kernel_shape=[3, 2], pads=[2, 0, 2, 0], strides=[2, 2], ceil_mode=1)
    add("AveragePool", x, kernel_shape=[4, 2], pads=[1, 0, 1, 0], strides=[2, 2], ceil_mode=1)
    add("Resize", x, "", "", [1, 4, 3, 5], mode="cubic")
    add("Resize", x, "", [1.0, 1.0, 1.5, 0.7])
    steps = add("Squeeze", x, [0])
    add(
        "GRU",
        steps,
        *(rng.random(shape) - 0.5 for shape in [(2, 6, 3), (2, 6, 2), (2, 12)]),
        np.array([4, 2, 1, 4, 3], np.int32),
        hidden_size=2,
        direction="bidirectional",
    )
    branches = {
        f"{side}_branch": parser.parse_graph(f"{side} () => (float[?,?,?,?] z) {{ z = {op}({x}) }}")
        for side, op in (("then", "Exp"), ("else", "Neg"))
    }
    add("If", True, **branches)
    add("Leak", add("If", False, **branches), domain="mine", slope=0.25)

    model = parser.parse_model(f"""{HEADER} g (float[2,4,5,6] x) => (float y) {{ y = Identity(x) }}
        <domain: "mine", opset_import: ["" : 20]>
        Leak <slope> (a) => (b) {{ b = LeakyRelu <alpha: float = @slope> (a) }}""")
    model.graph.CopyFrom(helper.make_graph(nodes, "g", model.graph.input, [], constants))
    known = {info.name: info for info in onnx.shape_inference.infer_shapes(model).graph.value_info}
    model.graph.output.extend(known[node.output[0]] for node in nodes)
    save("operators", model)
    image = rng.normal(size=(2, 4, 5, 6)).astype(np.float32)
    outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": image})
    np.save(FOLDER / "operators_x.npy", image)
    np.save(FOLDER / "operators_y.npy", np.concatenate([y.ravel() for y in outputs]).astype(np.float32))


def write_odd_files() -> None:
    def graph(body: str, constants: str = "", functions: str = "") -> onnx.ModelProto:
        return parser.parse_model(f"{HEADER} g (float[N,1] x) => (float[N,1] y) {constants} {{ {body} }} {functions}")

    statistics = "<float[1] gain = {1}, float[1] shift = {0}, float[1] mean = {0}, float[1] variance = {3}>"
    norm = "BatchNormalization <training_mode = 1, momentum = 0.5> (x, gain, shift, mean, variance)"
    save("training", graph(f"y, m, v = {norm}", statistics))
    save("cycle", graph("a = Neg(y) y = Neg(a)"))
    save("unsupported", graph("a = DFT(x) b = mine.Own(a) c = MaxPool <dilations = [2]> (b) y = Cast <to = 8> (c)"))
    itself = '<domain: "mine", opset_import: ["mine" : 1]> F (a) => (b) { b = mine.F(a) }'
    save("recursive", graph("y = mine.F(x)", functions=itself))
    body = "y0 = Neg(x)"
    for depth in range(20):
        then = f"t () => (float y{depth}) {{ {body} }}"
        body = f"y{depth + 1} = If <then_branch = {then}, else_branch = e () => (float z) {{ z = Neg(x) }}> (x)"
    save("nested", graph(f"{body} y = Neg(y20)"))

    for name, lengths in {"overflow": [2**40, 2**40], "short": [10**9], "external": [2]}.items():
        model = graph("y = Add(x, w)", "<float[2] w = {1, 2}>")
        weight = model.graph.initializer[0]
        weight.dims[:] = lengths
        if name == "external":
            weight.ClearField("float_data")
            weight.data_location = onnx.TensorProto.EXTERNAL
            weight.external_data.add(key="location", value="at/place")
        save(name, model)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_operators()
    write_odd_files()
    write_exports()
    write_fixed_batches()
    write_roles()
    write_functions()
