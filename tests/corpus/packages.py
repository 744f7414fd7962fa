"""The packages of the corpus, and the Triton releases on which each is judged."""

from dataclasses import dataclass
from pathlib import Path

RELEASES = ("3.1.0", "3.3.1", "3.6.0", "3.9.0")
TARGET = "sm_90"


@dataclass(frozen=True)
class Package:
    """One version of a package on PyPI, and the program in `programs/` that uses it."""

    name: str
    version: str
    year: int
    program_name: str

    @property
    def label(self):
        return f"{self.name}-{self.version}"

    @property
    def requirement(self):
        return f"{self.name}=={self.version}"

    @property
    def program(self):
        return Path(__file__).with_name("programs") / f"{self.program_name}.py"


PACKAGES = [
    Package("lion-pytorch", "0.1.2", 2023, "lion_step"),
    Package("flash-attention-softmax-n", "0.3.2", 2023, "softmax_n_attention"),
    Package("accelerated-scan", "0.2.0", 2024, "first_order_scan"),
    Package("bitsandbytes", "0.43.3", 2024, "bitsandbytes_switchback"),
    Package("stanford-stk", "0.7.1", 2024, "stk_matmul"),
    Package("openai-whisper", "20240930", 2024, "whisper_alignment"),
    Package("liger-kernel", "0.3.1", 2024, "liger_layers"),
    Package("sageattention", "1.0.6", 2024, "sage_attention"),
    Package("torchao", "0.7.0", 2024, "torchao_galore"),
    Package("cut-cross-entropy", "25.1.1", 2025, "cut_loss"),
    Package("conch-triton-kernels", "1.3", 2025, "conch_paged_attention"),
    Package("torch-optimi", "0.3.3", 2025, "optimi_step"),
    Package("fla-core", "0.4.2", 2026, "fla_gla"),
    Package("adasplash", "0.2.2", 2026, "entmax_attention"),
    Package("flash-kmeans", "0.3.1", 2026, "kmeans"),
    Package("mlstm-kernels", "2.0.6", 2026, "mlstm_xl_chunk"),
    Package("torchao", "0.18.0", 2026, "torchao_fp8"),
    Package("gemlite", "0.6.0", 2026, "gemlite_linear"),
    Package("fla-core", "0.6.0", 2026, "fla_gla"),
    Package("comfy-kitchen", "0.2.40", 2026, "comfy_quantize"),
    Package("liger-kernel", "0.8.7", 2026, "liger_layers"),
]
