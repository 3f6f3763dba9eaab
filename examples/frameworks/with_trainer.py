"""Hugging Face's Trainer, with its usual arguments."""

import torch
import toy
from transformers import HfArgumentParser, Trainer, TrainingArguments, set_seed

parser = HfArgumentParser(TrainingArguments)
parser.set_defaults(use_cpu=not torch.cuda.is_available())
(arguments,) = parser.parse_args_into_dataclasses()
set_seed(arguments.seed)
trainer = Trainer(toy.Model(), arguments, train_dataset=toy.dataset())
trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)
trainer.save_model()
trainer.accelerator.end_training()
