"""Hugging Face's Trainer, with restarts and graceful stops."""

from typing import Any

import resumable
import torch
import toy
from transformers import Trainer, TrainerCallback, TrainingArguments


class Resumable(TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        self.stop = resumable.Stop()
        toy.say("started", state.global_step, more["model"])

    def on_step_end(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        if self.stop.requested(args.device):
            control.should_save = control.should_training_stop = True

    def on_save(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        resumable.mark_complete(state.global_step)
        toy.say("saved", state.global_step, more["model"])


options = toy.options()
arguments = TrainingArguments(
    output_dir=str(resumable.OUTPUT),
    max_steps=options.steps,
    save_steps=options.save_every,
    logging_steps=options.save_every,
    per_device_train_batch_size=toy.BATCH,
    learning_rate=1e-2,
    use_cpu=not torch.cuda.is_available(),
)
trainer = Trainer(toy.Model(), arguments, train_dataset=toy.dataset(), callbacks=[Resumable()])
checkpoint = resumable.newest()
trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
if trainer.state.global_step >= options.steps:
    resumable.mark_done()
torch.distributed.destroy_process_group()
