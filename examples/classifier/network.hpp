#pragma once

#include <tenon.hpp>

#include "model_folder.hpp"

using image_shape = tenon::shape<tenon::dynamic, 3, tenon::dynamic, tenon::dynamic>;
using logit_shape = tenon::shape<tenon::dynamic, model_folder::most_classes>;

/// Its type names no layer, so files that hold or call one compile no model and need no nvcc.
using network = tenon::program<tenon::tensor<float, logit_shape>(tenon::tensor<float, image_shape>)>;

/// The folder's ResNet, on backend::best. It owns its weights, and its clones share them.
network load_network(const model_folder& folder);
