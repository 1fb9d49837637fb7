"""Times the architectures whose kernels a Llama does not use, beside transformers.

Each model has its real widths and vocabulary but only its first few layers, so that it can be written and read quickly.
"""

import shutil

import torch

from tests.python.fixtures.checkpoints import Config
from tests.python.gpu.context import Context
from tests.python.gpu.models import config_of, random_model, release_memory, save
from tests.python.gpu.timing import record_hearsay, record_transformers, workload

# Each entry has the number of layers, the size of the vocabulary, and the settings that differ from `config_of`.
FAMILIES: dict[str, tuple[int, int, Config]] = {
    "qwen3-30b-a3b": (6, 151936, {}),
    "gpt-oss-20b": (6, 201088, {"num_local_experts": 32}),
    "qwen3.8-27b": (4, 248320, {"layer_types": ["linear_attention"] * 3 + ["full_attention"]}),
    "gemma-4-12b": (6, 262144, {"layer_types": ["sliding_attention"] * 5 + ["full_attention"]}),
}


def run(context: Context) -> None:
    work = workload(context)
    for name, (layers, vocab, settings) in FAMILIES.items():
        folder = context.work / name
        config = config_of(context, name, layers, vocab) | ({} if context.is_rehearsal else settings)
        model, _ = random_model(context, folder, config, torch.bfloat16)
        save(model, folder, as_mxfp4=name.startswith("gpt-oss"))
        record_transformers(context, name, model, work)
        del model
        release_memory(context)
        record_hearsay(context, folder, work)
        if name == "qwen3-30b-a3b":
            record_hearsay(context, folder, work, "q8")
        shutil.rmtree(folder)
