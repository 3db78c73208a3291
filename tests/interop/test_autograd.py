"""Tensors that require a gradient are arguments wherever autograd cannot miss the kernel."""

import pytest

import usmrt

SOURCE = """
__global__ void multiply(const float* a, const float* b, float scale, float* out) {
    out[threadIdx.x] = scale * a[threadIdx.x] * b[threadIdx.x];
}"""


@pytest.fixture(scope="module")
def setting(torch):
    """A product of two tensors, and where the tensors must be."""
    is_gpu = torch.cuda.is_available()
    q = usmrt.Queue("gpu" if is_gpu else "cpu")
    kernel = q.compile(SOURCE)["multiply"]

    def multiply(a, b, scale=1):
        out = torch.empty_like(a)
        q.launch(kernel, 1, len(a), a, b.contiguous(), scale, out)
        return out

    return multiply, "cuda" if is_gpu else "cpu"


@pytest.fixture
def multiply(setting):
    return setting[0]


@pytest.fixture
def x(torch, setting):
    return torch.tensor([1.0, 2.0, 3.0], device=setting[1], requires_grad=True)


def test_inside_a_function(torch, multiply, x):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return multiply(x, x)

        @staticmethod
        def backward(ctx, gradient):
            return multiply(ctx.saved_tensors[0], gradient, 2)

    y = Square.apply(x)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([1, 4, 9], [2, 4, 6])


def test_inside_a_custom_op(torch, multiply, x):
    @torch.library.custom_op("usmrt_tests::square", mutates_args=())
    def square(x: torch.Tensor) -> torch.Tensor:
        return multiply(x, x)

    square.register_autograd(
        lambda ctx, gradient: multiply(ctx.saved_tensors[0], gradient, 2),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    y = square(x)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([1, 4, 9], [2, 4, 6])


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_with_gradients_off(torch, multiply, x, mode):
    with getattr(torch, mode)():
        assert multiply(x, torch.nn.Parameter(x + 1)).tolist() == [2, 6, 12]


def test_elsewhere_the_refusal_says_what_to_do(multiply, x):
    with pytest.raises(usmrt.ArgumentError, match=r"detach.*autograd\.Function"):
        multiply(x, x)
