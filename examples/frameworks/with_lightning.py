"""Lightning, with restarts and graceful stops."""

import os
from typing import Any

import lightning
import resumable
import torch
import toy


class Module(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = toy.Model()

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        loss = self.model(**batch)["loss"]
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=1e-2)


class Resumable(lightning.Callback):
    def on_train_start(self, trainer: Any, module: Module) -> None:
        # Any earlier, and Lightning would add its own TERM handler, which exits without saving.
        self.stop = resumable.Stop()
        toy.say("started", trainer.global_step, module)

    def on_train_batch_end(self, trainer: Any, module: Module, *_: Any) -> None:
        step, stopping = trainer.global_step, self.stop.requested(module.device)
        if stopping or step % options.save_every == 0 or step == options.steps:
            trainer.save_checkpoint(resumable.folder_for(step) / "state.ckpt")
            resumable.mark_complete(step)
            toy.say("saved", step, module)
        trainer.should_stop |= stopping


options = toy.options()
devices = int(os.environ["LOCAL_WORLD_SIZE"])
trainer = lightning.Trainer(
    strategy="ddp",
    devices=devices,
    num_nodes=int(os.environ["WORLD_SIZE"]) // devices,
    max_steps=options.steps,
    # Where rich is installed, the default bar writes to a log only when training ends.
    callbacks=[Resumable(), lightning.pytorch.callbacks.TQDMProgressBar()],
    enable_checkpointing=False,
    logger=False,
)
loader = torch.utils.data.DataLoader(toy.dataset(), batch_size=toy.BATCH)
checkpoint = resumable.newest()
trainer.fit(Module(), loader, ckpt_path=checkpoint / "state.ckpt" if checkpoint else None)
if trainer.global_step >= options.steps:
    resumable.mark_done()
