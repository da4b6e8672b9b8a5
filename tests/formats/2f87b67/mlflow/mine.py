from torch.nn import functional as F

from jemsweep import GradientMethod


class Smoothed(GradientMethod):
    def loss(self, images):
        logits = self.net(images).logits
        loss = F.cross_entropy(logits, self.labels, label_smoothing=self.settings.options["smoothing"])
        return loss, {"cross_entropy": F.cross_entropy(logits, self.labels)}
