"""Triton cannot interpret and compile in one process, so each is a command of this script."""

import sys
from itertools import product
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime import interpreter

from fgnn.kernels import gpu
from fgnn.kernels.selfcheck import check_against_portable
from fgnn.kernels.tuned import Tuned
from tests.kernels import cases


def patch_the_language_once():
    """The interpreter patches it for each call and restores it after, which takes half its time."""
    patch, patched = interpreter._patch_lang, set()

    def once(function):
        if function.__module__ not in patched:
            patched.add(function.__module__)
            patch(function)
        return SimpleNamespace(restore=lambda: None)

    interpreter._patch_lang = once


def interpret():
    patch_the_language_once()
    check_against_portable(Tuned(gpu), torch.device("cpu"))
    combinations = list(product(cases.OPERATIONS, cases.GRAPHS, cases.SIZES))
    for seed, case in enumerate(combinations):
        print(case, file=sys.stderr)
        cases.assert_matches_portable(Tuned(gpu), *case, seed, nodes=10 if "hub" in case else 5)
    print(len(combinations), "cases match")


def compile_ahead():
    """Compile exactly the launches that the operations make."""
    compiled = set()

    def compile_launch(kernel, *args, grid, warmup, num_warps, **constants):
        types = {torch.float32: "*fp32", torch.int64: "*i64"}
        pointers = dict(zip(kernel.arg_names, args, strict=False))
        constants |= {name: None for name, tensor in pointers.items() if tensor is None}
        signature = {
            name: "constexpr" if name in constants else types[pointers[name].dtype]
            for name in kernel.arg_names
        }
        for capability in (80, 90):
            source, target = (
                ASTSource(kernel, signature, constants),
                GPUTarget("cuda", capability, 32),
            )
            assert triton.compile(source, target, {"num_warps": num_warps}).asm["cubin"]
            compiled.add(f"{kernel.__name__} sm_{capability}")

    triton.runtime.JITFunction.run = compile_launch
    for operation, sizes in product(cases.OPERATIONS, cases.SIZES):
        cases.evaluate(Tuned(gpu), operation, "plain", sizes, 0, 5, torch.float32, "cpu")
    print(*sorted(compiled), sep="\n")


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile_ahead}[sys.argv[1]]()
