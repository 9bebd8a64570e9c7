// Trains a U-Net to take the noise off Fashion-MNIST's images. It saves its weights, and a picture whose rows are noisy
// images, what the network makes of them, and the originals.
//
//     train_unet [--epochs N] [--out DIR] [--data DIR]

#include <stb_image_write.h>

#include <dsl/io.hpp>
#include <tenon.hpp>

#include "fashion_mnist.hpp"
#include "flags.hpp"
#include "models/unet.hpp"
#include "progress.hpp"

using namespace tenon;

namespace {

using images = tensor<float, fashion_mnist::image_shape>;

images noisy(const images& clean) {
  return clamp(clean + 0.3 * randn<float, fashion_mnist::image_shape>(extents{clean.extent(0)}), 0, 1);
}

void save_picture(const std::filesystem::path& path, const images& before, const images& after,
                  const images& original) {
  const auto rows = pad<1, 1, 1, 1>(slice<0, 0, 12>(concat<1>(before, after, original)), 1);  // [12, 3, 30, 30]
  const auto sheet = flatten<0, 1>(flatten<2, 3>(permute<1, 2, 0, 3>(upsample_nearest<scale_factor<3>>(rows))));
  const tensor pixels = cast<std::uint8_t>(round(255 * sheet));
  if (stbi_write_png(path.c_str(), static_cast<int>(pixels.extent(1)), static_cast<int>(pixels.extent(0)), 1,
                     pixels.data(), 0) == 0) {
    throw std::runtime_error("can't write " + path.string());
  }
}

}  // namespace

int main(int count, char** arguments) try {
  const flags given(count, arguments, 2);
  const fashion_mnist train(given.data, "train");
  const fashion_mnist test(given.data, "t10k");
  given.prepare_output();

  constexpr std::int64_t batch = 64;
  manual_seed(0);
  models::unet<1, 16> model;
  optim::adamw adamw{model, {.lr = 3e-3}};
  optim::cosine_lr schedule{adamw, {.steps = given.epochs * ((train.labels.size() + batch - 1) / batch)}};

  auto step = training(backend::best, [&](auto before, auto original) {
    auto loss = mse_loss(model(before), original);
    adamw.minimize(loss);
    schedule.step();
    return loss;
  });
  auto denoise = inference(backend::best, [&](auto before) { return clamp(model(before), 0, 1); });

  progress bar(given.epochs, train.labels.size());
  for (int epoch = 0; epoch < given.epochs; ++epoch) {
    for (const auto& [pixels] : batches({.size = batch, .shuffle = true}, train.images)) {
      const images original = pixels / 255;
      bar.advance(original.extent(0), step(noisy(original), original).item());
    }
  }
  save(model, given.out / "unet.safetensors");

  double squares_before = 0;
  double squares_after = 0;
  for (bool first = true; const auto& [pixels] : batches({.size = 250}, test.images)) {
    const images original = pixels / 255;
    const images before = noisy(original);
    const images after = denoise(before);
    squares_before += mse_loss<reduction::sum>(before, original).item();
    squares_after += mse_loss<reduction::sum>(after, original).item();
    if (std::exchange(first, false)) save_picture(given.out / "denoised.png", before, after, original);
  }
  const auto decibels = [&](double squares) {
    return 10 * std::log10(static_cast<double>(test.images.size()) / squares);
  };
  std::printf("saved unet.safetensors and denoised.png in %s\n", given.out.c_str());
  std::printf("test PSNR: %.1f dB before, %.1f dB after\n", decibels(squares_before), decibels(squares_after));
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
