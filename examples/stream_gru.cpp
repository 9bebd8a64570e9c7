// Streams a WAV file through a small GRU, block by block as an audio callback would. Unless it is given weights, it
// first teaches the GRU to sound like an overdrive pedal.
//
//     stream_gru IN.wav OUT.wav [WEIGHTS.safetensors]

#include <sndfile.h>

#include <chrono>
#include <dsl/io.hpp>
#include <tenon.hpp>

using namespace tenon;

namespace {

constexpr std::int64_t units = 16;
constexpr std::int64_t block = 128;

struct pedal {
  TENON_MODULE(pedal, (nn::gru<1, units>, gru), (nn::linear<units, 1>, out));

  /// Samples [N, T, 1] -> the same, and the last state.
  auto operator()(auto samples, const auto&... memory) const {
    auto [y, h] = gru(samples, memory...);
    return std::tuple(out(y), h);
  }
};

/// The lesson is noise of every pitch and loudness, clipped softly and then smoothed.
void teach(pedal& model) {
  using clips = shape<32, block, 1>;
  constexpr int steps = 1500;
  optim::adam adam{model, {.lr = 3e-2}};
  adam.clip_grad_norm(0.1);
  optim::cosine_lr schedule{adam, {.steps = steps}};
  auto step = training(backend::eigen, [&](auto dry, auto wet) {
    adam.minimize(mse_loss(std::get<0>(model(dry)), wet));
    schedule.step();
  });
  tensor<float, clips> wet;
  for (int done = 0; done < steps; ++done) {
    const auto darkness = rand<float, shape<32>>();
    tensor dry = randn<float, clips>() * rand<float, shape<32, 1, 1>>() * 0.6F;
    for (int clip = 0; clip < darkness.size(); ++clip) {
      float played = 0;
      float heard = 0;
      const float kept = std::sqrt(darkness(clip));
      for (int time = 0; time < block; ++time) {
        dry(clip, time, 0) = played = kept * played + std::sqrt(1 - darkness(clip)) * dry(clip, time, 0);
        wet(clip, time, 0) = heard += 0.5F * (0.5F * std::tanh(4 * played) - heard);
      }
    }
    step(dry, wet);
  }
}

using sound_file = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

sound_file open_sound(const std::string& path, int mode, SF_INFO& format) {
  sound_file file(sf_open(path.c_str(), mode, &format), &sf_close);
  if (!file) {
    throw std::runtime_error((mode == SFM_READ ? "can't read " : "can't write ") + path + ": " + sf_strerror(nullptr));
  }
  return file;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3 && count != 4) throw std::runtime_error("usage: stream_gru IN.wav OUT.wav [WEIGHTS.safetensors]");
  SF_INFO format{};
  const sound_file in = open_sound(arguments[1], SFM_READ, format);
  std::error_code absent;
  if (std::filesystem::equivalent(arguments[1], arguments[2], absent)) {
    throw std::runtime_error("the output would overwrite the input");
  }
  manual_seed(0);
  pedal model;
  count == 4 ? void(load(model, arguments[3])) : teach(model);

  state<float, shape<1, 1, units>> memory;
  const auto first = inference(backend::eigen,
                               [&](auto samples) {
                                 auto [wet, next] = model(samples, memory);
                                 assign(memory, next);
                                 return wet;
                               },
                               {.threads = 1});
  std::vector<float> frames(static_cast<std::size_t>(block * format.channels));
  const auto samples_of = [&](std::size_t channel) {
    return view<shape<1, block, 1>>(&frames[channel], strides{0, format.channels, 0});
  };
  // Each channel's clone has a memory of its own.
  std::vector<decltype(first.clone(backend::eigen))> channels;
  while (std::ssize(channels) < format.channels) {
    channels.emplace_back(first.clone(backend::eigen)).prepare(samples_of(0));
  }
  tensor<float, shape<1, block, 1>> wet;

  // This is the callback: it allocates nothing, and takes no lock.
  const auto process = [&] {
    for (std::size_t channel = 0; channel < channels.size(); ++channel) {
      channels[channel].into(wet, samples_of(channel));
      samples_of(channel) = wet;
    }
  };

  format.format = SF_FORMAT_WAV | SF_FORMAT_FLOAT;
  const sound_file out = open_sound(arguments[2], SFM_WRITE, format);
  std::chrono::duration<double, std::micro> slowest{};
  for (sf_count_t filled = 0; (filled = sf_readf_float(in.get(), frames.data(), block)) > 0;) {
    const auto start = std::chrono::steady_clock::now();
    process();
    slowest = std::max<decltype(slowest)>(slowest, std::chrono::steady_clock::now() - start);
    if (sf_writef_float(out.get(), frames.data(), filled) != filled) {
      throw std::runtime_error(std::string("can't write ") + arguments[2] + ": " + sf_strerror(out.get()));
    }
  }
  std::printf("the slowest block of %.0f us of sound took %.0f us\n", 1e6 * block / format.samplerate, slowest.count());
  return 0;
} catch (const std::exception& failure) {
  static_cast<void>(std::fprintf(stderr, "error: %s\n", failure.what()));
  return 1;
}
