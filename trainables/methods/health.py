"""How well a generative method's sampler keeps up with the data. Imports no torch."""

from dataclasses import dataclass

# The signals from which it is read. They have no curves of their own.
SAMPLER_SIGNALS = ("logp_data", "logp_samples", "sgld_grad_rms", "sample_absmax", "separation", "distance")


@dataclass(frozen=True)
class SamplerHealth:
    """One step's measurements, or an epoch's means. All but `gap` mean the same at every image size."""

    gap: float  # mean log p(data) − mean log p(samples)
    separation: float  # the share of (data, sample) pairs in which the data is likelier; a half or less when well
    distance: float  # of samples from the training images, as a multiple of real images' distance; near 1 when well
    largest_pixel: float  # in absolute value, of any sample
    gradient_rms: float  # of ∂ log p/∂x at the samples, for one pixel

    @property
    def metrics(self) -> dict[str, float]:
        return {
            "sampler/gap": self.gap,
            "sampler/separation": self.separation,
            "sampler/distance": self.distance,
            "sampler/slope": self.gradient_rms,
        }
