// Besides doctest's flags it takes these, which change the options of the programs under test:
// --legacy, --graph, --autotune, --no-cuda-graph, --no-merge, --no-workspace.

#define DOCTEST_CONFIG_IMPLEMENT
#include <iostream>

#include "support.hpp"

int main(int count, char** arguments) try {
  using namespace tenon;
  constexpr int skipped = 77;
  const std::string absent = test::thrown<device_error>([] { return to(test::tag{}, tensor<float, shape<>>{}); });
  if (test::mentions(absent, "no GPU")) {
    std::cout << "skipped: " << absent << '\n';
    return skipped;
  }
  program_options& options = test::options();
  for (const std::string_view flag : std::span(arguments, static_cast<std::size_t>(count))) {
    if (flag == "--legacy") options.conv.path = cudnn::conv_path::legacy;
    if (flag == "--graph") options.conv.path = cudnn::conv_path::graph;
    if (flag == "--autotune") options.autotune = true;
    if (flag == "--no-cuda-graph") options.cuda_graph = false;
    if (flag == "--no-merge") options.merge = false;
    if (flag == "--no-workspace") options.workspace_limit = 0;
  }
  detail::graph::verifier = &detail::verify;
  manual_seed(0);
  return doctest::Context(count, arguments).run();
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
