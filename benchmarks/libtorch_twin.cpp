// The first program of the README in LibTorch, for comparing build times.

#include <torch/torch.h>
#include <iostream>
struct lenet : torch::nn::Module {
  torch::nn::Conv2d conv1 = register_module("conv1", torch::nn::Conv2d(torch::nn::Conv2dOptions(1, 32, 3).padding(1)));
  torch::nn::Conv2d conv2 = register_module("conv2", torch::nn::Conv2d(torch::nn::Conv2dOptions(32, 64, 3).padding(1)));
  torch::nn::Linear fc1 = register_module("fc1", torch::nn::Linear(3136, 128));
  torch::nn::Linear fc2 = register_module("fc2", torch::nn::Linear(128, 10));

  torch::Tensor forward(const torch::Tensor& x) {
    auto a = torch::max_pool2d(torch::relu(conv1(x)), 2);
    auto b = torch::max_pool2d(torch::relu(conv2(a)), 2);
    return fc2(torch::relu(fc1(b.flatten(1))));
  }
};

int main() {
  torch::manual_seed(0);
  auto model = std::make_shared<lenet>();
  torch::optim::Adam adam(model->parameters(), 1e-3);

  auto loss = torch::nn::functional::cross_entropy(model->forward(torch::zeros({128, 1, 28, 28})),
                                                   torch::zeros({128}, torch::kLong));
  adam.zero_grad();
  loss.backward();
  adam.step();
  std::cout << "loss " << loss.item<float>() << '\n';

  const torch::NoGradGuard inference;
  std::cout << model->forward(torch::zeros({7, 1, 28, 28})).argmax(1) << '\n';

  torch::save(model, "lenet.pt");
}
