#pragma once

/// The enumerators of cuDNN's graph API that Tenon uses. Headers before 8 don't declare them, so they are repeated here
/// by number. The numbers are part of cuDNN's ABI, and a test compares each with the header's.
namespace tenon::detail::gpu::graph {

enum class kind {
  pointwise = 0,
  convolution = 1,
  engine = 2,
  engine_config = 3,
  heuristics = 4,
  plan = 5,
  knob_choice = 7,
  forward_operation = 10,
  backward_filter_operation = 11,
  backward_data_operation = 12,
  pointwise_operation = 13,
  operation_graph = 15,
  variant_pack = 16,
  tensor = 17,
};

enum class type {
  handle = 0,
  data_type = 1,
  boolean = 2,
  int64 = 3,
  float32 = 4,
  float64 = 5,
  pointer = 6,
  convolution_mode = 7,
  heuristics_mode = 8,
  knob_type = 9,
  nan_propagation = 10,
  numerical_note = 11,
  pointwise_mode = 14,
  descriptor = 15,
  behaviour_note = 19,
};

enum class attribute {
  pointwise_mode = 0,
  pointwise_precision = 1,
  pointwise_nan = 2,
  pointwise_low = 3,
  pointwise_high = 4,
  conv_compute_type = 100,
  conv_mode = 101,
  conv_dilation = 102,
  conv_stride = 103,
  conv_padding_after = 104,
  conv_padding_before = 105,
  conv_rank = 106,
  heuristics_mode = 200,
  heuristics_graph = 201,
  heuristics_results = 202,
  config_engine = 300,
  config_knobs = 302,
  plan_handle = 400,
  plan_config = 401,
  plan_workspace = 402,
  knob_type = 600,
  knob_value = 601,
  forward_alpha = 700,
  forward_beta = 701,
  forward_conv = 702,
  forward_w = 703,
  forward_x = 704,
  forward_y = 705,
  data_alpha = 706,
  data_beta = 707,
  data_conv = 708,
  data_w = 709,
  data_dx = 710,
  data_dy = 711,
  filter_alpha = 712,
  filter_beta = 713,
  filter_conv = 714,
  filter_dw = 715,
  filter_x = 716,
  filter_dy = 717,
  operation_pointwise = 750,
  operation_x = 751,
  operation_b = 752,
  operation_y = 753,
  graph_handle = 800,
  graph_operations = 801,
  tensor_alignment = 900,
  tensor_type = 901,
  tensor_extents = 902,
  tensor_strides = 903,
  tensor_id = 906,
  tensor_virtual = 907,
  pack_ids = 1000,
  pack_pointers = 1001,
  pack_workspace = 1003,
  engine_index = 1301,
  engine_numerical_notes = 1303,
  engine_behaviour_notes = 1305,
};

enum class pointwise_mode { add = 0, multiply = 1, relu = 100 };
enum class heuristics_mode { fallback = 2, a = 3 };
enum class behaviour_note { runtime_compilation = 0 };

enum class numerical_note {
  tensor_core = 0,
  down_converts_inputs = 1,
  reduced_precision_reduction = 2,
  fft = 3,
  nondeterministic = 4,
  winograd_tile_6 = 7,
  winograd_tile_13 = 8,

};

}  // namespace tenon::detail::gpu::graph
