"""Lightning's command line. By default it saves after each epoch."""

import lightning
import torch
import toy
from lightning.pytorch.cli import LightningCLI


class Module(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = toy.Model()

    def train_dataloader(self) -> torch.utils.data.DataLoader:
        return torch.utils.data.DataLoader(toy.dataset(), batch_size=toy.BATCH)

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        loss = self.model(**batch)["loss"]
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=1e-2)


LightningCLI(Module, seed_everything_default=0)
