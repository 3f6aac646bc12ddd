// Paints an image with Gaussian blobs.

#include <ferrule/ferrule.h>
#include <ferrule/vec.h>

using namespace ferrule;

struct Splat {
  Vec<float, 2> centre, log_size;  // In pixels.
  float angle;
  Vec<float, 3> colour;
};

/// Adds each splat to the pixels within three standard deviations, where it has faded to nothing.
FERRULE_KERNEL void paint(In<Splat> splat, Sum<Vec<float, 3>, "h,w"> image) {
  const float c = cos(splat.angle), s = sin(splat.angle);
  const float along = exp(splat.log_size[0]), across = exp(splat.log_size[1]);
  const Mat<float, 2, 2> to_unit{{c / along, s / along}, {-s / across, c / across}};
  const Vec<float, 2> reach{3 * hypot(c * along, s * across), 3 * hypot(s * along, c * across)};
  const auto low = splat.centre - reach, high = splat.centre + reach;
  for (int i = max(ceil(low[0]), 0.0f); i < high[0] && i < image.shape(0); ++i) {
    for (int j = max(ceil(low[1]), 0.0f); j < high[1] && j < image.shape(1); ++j) {
      const auto offset = to_unit * (Vec<float, 2>(i, j) - splat.centre);
      image(i, j) += splat.colour * max(exp(-dot(offset, offset) / 2) - exp(-4.5f), 0.0f);
    }
  }
}
