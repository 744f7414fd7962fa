"""Hugging Face's Trainer on a Llama with Liger's kernels: trainer.py OUTPUT [8B]"""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

SMALL = {"vocab_size": 1024, "hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
LARGE = {"vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32}
widths, length = (LARGE, 4096) if sys.argv[2:] else (SMALL, 128)
config = LlamaConfig(**widths, num_hidden_layers=2, num_key_value_heads=widths["num_attention_heads"] // 4)
tokens = torch.randint(config.vocab_size, (4, length))
arguments = TrainingArguments(
    sys.argv[1], per_device_train_batch_size=1, max_steps=1, use_liger_kernel=True, bf16=True, report_to=[]
)
arguments.gradient_checkpointing = True
arguments.save_total_limit = 1
if sys.argv[2:]:
    arguments.save_strategy = "no"
trainer = Trainer(LlamaForCausalLM(config), arguments, train_dataset=[{"input_ids": t, "labels": t} for t in tokens])
trainer.train()
if not sys.argv[2:]:
    trainer.save_model()
