// Tenon repeats cuDNN's enumerators by number, since older headers lack some. They must be those of version 9.

#include <backend/cudnn/graph_api/graph_names.hpp>
#include <backend/cudnn/versions/version.hpp>

namespace {

namespace cudnn = tenon::cudnn;
namespace graph = tenon::detail::gpu::graph;

constexpr bool same(auto ours, auto theirs) { return static_cast<int>(ours) == static_cast<int>(theirs); }

static_assert(same(graph::kind::pointwise, CUDNN_BACKEND_POINTWISE_DESCRIPTOR));
static_assert(same(graph::kind::convolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR));
static_assert(same(graph::kind::engine, CUDNN_BACKEND_ENGINE_DESCRIPTOR));
static_assert(same(graph::kind::engine_config, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
static_assert(same(graph::kind::heuristics, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR));
static_assert(same(graph::kind::plan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR));
static_assert(same(graph::kind::knob_choice, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR));
static_assert(same(graph::kind::forward_operation, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR));
static_assert(same(graph::kind::backward_filter_operation,
                   CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR));
static_assert(same(graph::kind::backward_data_operation, CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR));
static_assert(same(graph::kind::pointwise_operation, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR));
static_assert(same(graph::kind::operation_graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR));
static_assert(same(graph::kind::variant_pack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR));
static_assert(same(graph::kind::tensor, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
static_assert(same(graph::kind::product, CUDNN_BACKEND_MATMUL_DESCRIPTOR));
static_assert(same(graph::kind::product_operation, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR));
static_assert(same(graph::kind::reduction, CUDNN_BACKEND_REDUCTION_DESCRIPTOR));
static_assert(same(graph::kind::reduction_operation, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR));
static_assert(same(graph::kind::reshape_operation, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR));

static_assert(same(graph::type::handle, CUDNN_TYPE_HANDLE));
static_assert(same(graph::type::data_type, CUDNN_TYPE_DATA_TYPE));
static_assert(same(graph::type::boolean, CUDNN_TYPE_BOOLEAN));
static_assert(same(graph::type::int64, CUDNN_TYPE_INT64));
static_assert(same(graph::type::float32, CUDNN_TYPE_FLOAT));
static_assert(same(graph::type::float64, CUDNN_TYPE_DOUBLE));
static_assert(same(graph::type::pointer, CUDNN_TYPE_VOID_PTR));
static_assert(same(graph::type::convolution_mode, CUDNN_TYPE_CONVOLUTION_MODE));
static_assert(same(graph::type::heuristics_mode, CUDNN_TYPE_HEUR_MODE));
static_assert(same(graph::type::knob_type, CUDNN_TYPE_KNOB_TYPE));
static_assert(same(graph::type::nan_propagation, CUDNN_TYPE_NAN_PROPOGATION));
static_assert(same(graph::type::numerical_note, CUDNN_TYPE_NUMERICAL_NOTE));
static_assert(same(graph::type::pointwise_mode, CUDNN_TYPE_POINTWISE_MODE));
static_assert(same(graph::type::descriptor, CUDNN_TYPE_BACKEND_DESCRIPTOR));
static_assert(same(graph::type::behaviour_note, CUDNN_TYPE_BEHAVIOR_NOTE));
static_assert(same(graph::type::reducer, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE));

static_assert(same(graph::attribute::pointwise_mode, CUDNN_ATTR_POINTWISE_MODE));
static_assert(same(graph::attribute::pointwise_precision, CUDNN_ATTR_POINTWISE_MATH_PREC));
static_assert(same(graph::attribute::pointwise_nan, CUDNN_ATTR_POINTWISE_NAN_PROPAGATION));
static_assert(same(graph::attribute::pointwise_low, CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP));
static_assert(same(graph::attribute::pointwise_high, CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP));
static_assert(same(graph::attribute::conv_compute_type, CUDNN_ATTR_CONVOLUTION_COMP_TYPE));
static_assert(same(graph::attribute::conv_mode, CUDNN_ATTR_CONVOLUTION_CONV_MODE));
static_assert(same(graph::attribute::conv_dilation, CUDNN_ATTR_CONVOLUTION_DILATIONS));
static_assert(same(graph::attribute::conv_stride, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES));
static_assert(same(graph::attribute::conv_padding_after, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS));
static_assert(same(graph::attribute::conv_padding_before, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS));
static_assert(same(graph::attribute::conv_rank, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS));
static_assert(same(graph::attribute::heuristics_mode, CUDNN_ATTR_ENGINEHEUR_MODE));
static_assert(same(graph::attribute::heuristics_graph, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
static_assert(same(graph::attribute::heuristics_results, CUDNN_ATTR_ENGINEHEUR_RESULTS));
static_assert(same(graph::attribute::config_engine, CUDNN_ATTR_ENGINECFG_ENGINE));
static_assert(same(graph::attribute::config_knobs, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES));
static_assert(same(graph::attribute::plan_handle, CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
static_assert(same(graph::attribute::plan_config, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
static_assert(same(graph::attribute::plan_workspace, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
static_assert(same(graph::attribute::knob_type, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE));
static_assert(same(graph::attribute::knob_value, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
static_assert(same(graph::attribute::forward_alpha, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA));
static_assert(same(graph::attribute::forward_beta, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA));
static_assert(same(graph::attribute::forward_conv, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC));
static_assert(same(graph::attribute::forward_w, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W));
static_assert(same(graph::attribute::forward_x, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
static_assert(same(graph::attribute::forward_y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y));
static_assert(same(graph::attribute::data_alpha, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA));
static_assert(same(graph::attribute::data_beta, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA));
static_assert(same(graph::attribute::data_conv, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC));
static_assert(same(graph::attribute::data_w, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W));
static_assert(same(graph::attribute::data_dx, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX));
static_assert(same(graph::attribute::data_dy, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY));
static_assert(same(graph::attribute::filter_alpha, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA));
static_assert(same(graph::attribute::filter_beta, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA));
static_assert(same(graph::attribute::filter_conv, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC));
static_assert(same(graph::attribute::filter_dw, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW));
static_assert(same(graph::attribute::filter_x, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X));
static_assert(same(graph::attribute::filter_dy, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY));
static_assert(same(graph::attribute::operation_pointwise, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR));
static_assert(same(graph::attribute::operation_x, CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
static_assert(same(graph::attribute::operation_b, CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
static_assert(same(graph::attribute::operation_y, CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
static_assert(same(graph::attribute::graph_handle, CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
static_assert(same(graph::attribute::graph_operations, CUDNN_ATTR_OPERATIONGRAPH_OPS));
static_assert(same(graph::attribute::tensor_alignment, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
static_assert(same(graph::attribute::tensor_type, CUDNN_ATTR_TENSOR_DATA_TYPE));
static_assert(same(graph::attribute::tensor_extents, CUDNN_ATTR_TENSOR_DIMENSIONS));
static_assert(same(graph::attribute::tensor_strides, CUDNN_ATTR_TENSOR_STRIDES));
static_assert(same(graph::attribute::tensor_id, CUDNN_ATTR_TENSOR_UNIQUE_ID));
static_assert(same(graph::attribute::tensor_virtual, CUDNN_ATTR_TENSOR_IS_VIRTUAL));
static_assert(same(graph::attribute::pack_ids, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS));
static_assert(same(graph::attribute::pack_pointers, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS));
static_assert(same(graph::attribute::pack_workspace, CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
static_assert(same(graph::attribute::engine_index, CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
static_assert(same(graph::attribute::engine_numerical_notes, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE));
static_assert(same(graph::attribute::engine_behaviour_notes, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE));
static_assert(same(graph::attribute::pointwise_axis, CUDNN_ATTR_POINTWISE_AXIS));
static_assert(same(graph::attribute::operation_condition, CUDNN_ATTR_OPERATION_POINTWISE_TDESC));
static_assert(same(graph::attribute::tensor_by_value, CUDNN_ATTR_TENSOR_IS_BY_VALUE));
static_assert(same(graph::attribute::product_precision, CUDNN_ATTR_MATMUL_COMP_TYPE));
static_assert(same(graph::attribute::product_a, CUDNN_ATTR_OPERATION_MATMUL_ADESC));
static_assert(same(graph::attribute::product_b, CUDNN_ATTR_OPERATION_MATMUL_BDESC));
static_assert(same(graph::attribute::product_c, CUDNN_ATTR_OPERATION_MATMUL_CDESC));
static_assert(same(graph::attribute::product, CUDNN_ATTR_OPERATION_MATMUL_DESC));
static_assert(same(graph::attribute::reduction_reducer, CUDNN_ATTR_REDUCTION_OPERATOR));
static_assert(same(graph::attribute::reduction_precision, CUDNN_ATTR_REDUCTION_COMP_TYPE));
static_assert(same(graph::attribute::reduction_x, CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
static_assert(same(graph::attribute::reduction_y, CUDNN_ATTR_OPERATION_REDUCTION_YDESC));
static_assert(same(graph::attribute::reduction, CUDNN_ATTR_OPERATION_REDUCTION_DESC));
static_assert(same(graph::attribute::reshape_x, CUDNN_ATTR_OPERATION_RESHAPE_XDESC));
static_assert(same(graph::attribute::reshape_y, CUDNN_ATTR_OPERATION_RESHAPE_YDESC));

static_assert(same(graph::pointwise_mode::add, CUDNN_POINTWISE_ADD));
static_assert(same(graph::pointwise_mode::multiply, CUDNN_POINTWISE_MUL));
static_assert(same(graph::pointwise_mode::relu, CUDNN_POINTWISE_RELU_FWD));
static_assert(same(graph::reducer::add, CUDNN_REDUCE_TENSOR_ADD));
static_assert(same(graph::reducer::maximum, CUDNN_REDUCE_TENSOR_MAX));
static_assert(same(graph::pointwise_mode::divide, CUDNN_POINTWISE_DIV));
static_assert(same(graph::pointwise_mode::subtract, CUDNN_POINTWISE_SUB));
static_assert(same(graph::pointwise_mode::exp, CUDNN_POINTWISE_EXP));
static_assert(same(graph::pointwise_mode::log, CUDNN_POINTWISE_LOG));
static_assert(same(graph::pointwise_mode::identity, CUDNN_POINTWISE_IDENTITY));
static_assert(same(graph::pointwise_mode::at_least, CUDNN_POINTWISE_CMP_GE));
static_assert(same(graph::pointwise_mode::index, CUDNN_POINTWISE_GEN_INDEX));
static_assert(same(graph::pointwise_mode::select, CUDNN_POINTWISE_BINARY_SELECT));

static_assert(same(graph::heuristics_mode::fallback, CUDNN_HEUR_MODE_FALLBACK));
static_assert(same(graph::heuristics_mode::a, CUDNN_HEUR_MODE_A));

static_assert(same(graph::behaviour_note::runtime_compilation, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));

static_assert(same(graph::numerical_note::tensor_core, CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
static_assert(same(graph::numerical_note::down_converts_inputs, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS));
static_assert(same(graph::numerical_note::reduced_precision_reduction,
                   CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION));
static_assert(same(graph::numerical_note::fft, CUDNN_NUMERICAL_NOTE_FFT));
static_assert(same(graph::numerical_note::nondeterministic, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
static_assert(same(graph::numerical_note::winograd, CUDNN_NUMERICAL_NOTE_WINOGRAD));
static_assert(same(graph::numerical_note::winograd_tile_4, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4));
static_assert(same(graph::numerical_note::winograd_tile_6, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6));
static_assert(same(graph::numerical_note::winograd_tile_13, CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13));

static_assert(same(cudnn::data_type::float32, CUDNN_DATA_FLOAT));
static_assert(same(cudnn::data_type::float64, CUDNN_DATA_DOUBLE));
static_assert(same(cudnn::data_type::float16, CUDNN_DATA_HALF));
static_assert(same(cudnn::data_type::int8, CUDNN_DATA_INT8));
static_assert(same(cudnn::data_type::int32, CUDNN_DATA_INT32));
static_assert(same(cudnn::data_type::int8x4, CUDNN_DATA_INT8x4));
static_assert(same(cudnn::data_type::uint8, CUDNN_DATA_UINT8));
static_assert(same(cudnn::data_type::uint8x4, CUDNN_DATA_UINT8x4));
static_assert(same(cudnn::data_type::int8x32, CUDNN_DATA_INT8x32));
static_assert(same(cudnn::data_type::bfloat16, CUDNN_DATA_BFLOAT16));
static_assert(same(cudnn::data_type::int64, CUDNN_DATA_INT64));
static_assert(same(cudnn::data_type::boolean, CUDNN_DATA_BOOLEAN));

static_assert(same(cudnn::tensor_format::nchw, CUDNN_TENSOR_NCHW));
static_assert(same(cudnn::tensor_format::nhwc, CUDNN_TENSOR_NHWC));
static_assert(same(cudnn::tensor_format::nchw_vect_c, CUDNN_TENSOR_NCHW_VECT_C));

static_assert(same(cudnn::pooling_mode::maximum, CUDNN_POOLING_MAX));
static_assert(same(cudnn::pooling_mode::average, CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING));
static_assert(same(cudnn::pooling_mode::average_excluding_padding, CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING));
static_assert(same(cudnn::pooling_mode::maximum_deterministic, CUDNN_POOLING_MAX_DETERMINISTIC));

static_assert(same(cudnn::activation_mode::sigmoid, CUDNN_ACTIVATION_SIGMOID));
static_assert(same(cudnn::activation_mode::relu, CUDNN_ACTIVATION_RELU));
static_assert(same(cudnn::activation_mode::tanh, CUDNN_ACTIVATION_TANH));
static_assert(same(cudnn::activation_mode::clipped_relu, CUDNN_ACTIVATION_CLIPPED_RELU));
static_assert(same(cudnn::activation_mode::elu, CUDNN_ACTIVATION_ELU));
static_assert(same(cudnn::activation_mode::identity, CUDNN_ACTIVATION_IDENTITY));

static_assert(same(cudnn::rnn_cell::relu, CUDNN_RNN_RELU));
static_assert(same(cudnn::rnn_cell::tanh, CUDNN_RNN_TANH));
static_assert(same(cudnn::rnn_cell::lstm, CUDNN_LSTM));
static_assert(same(cudnn::rnn_cell::gru, CUDNN_GRU));
static_assert(same(cudnn::rnn_algorithm::standard, CUDNN_RNN_ALGO_STANDARD));
static_assert(same(cudnn::rnn_algorithm::persistent_static, CUDNN_RNN_ALGO_PERSIST_STATIC));
static_assert(same(cudnn::rnn_algorithm::persistent_dynamic, CUDNN_RNN_ALGO_PERSIST_DYNAMIC));
static_assert(same(cudnn::rnn_algorithm::persistent_static_small, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H));

static_assert(same(cudnn::math_type::standard, CUDNN_DEFAULT_MATH));
static_assert(same(cudnn::math_type::tensor_op, CUDNN_TENSOR_OP_MATH));
static_assert(same(cudnn::math_type::tensor_op_with_conversion, CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION));
static_assert(same(cudnn::math_type::fma, CUDNN_FMA_MATH));

static_assert(same(cudnn::forward_algorithm::implicit_gemm, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM));
static_assert(same(cudnn::forward_algorithm::implicit_precomp_gemm, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM));
static_assert(same(cudnn::forward_algorithm::gemm, CUDNN_CONVOLUTION_FWD_ALGO_GEMM));
static_assert(same(cudnn::forward_algorithm::direct, CUDNN_CONVOLUTION_FWD_ALGO_DIRECT));
static_assert(same(cudnn::forward_algorithm::fft, CUDNN_CONVOLUTION_FWD_ALGO_FFT));
static_assert(same(cudnn::forward_algorithm::fft_tiling, CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING));
static_assert(same(cudnn::forward_algorithm::winograd, CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD));
static_assert(same(cudnn::forward_algorithm::winograd_nonfused, CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED));

static_assert(same(cudnn::backward_data_algorithm::algo_0, CUDNN_CONVOLUTION_BWD_DATA_ALGO_0));
static_assert(same(cudnn::backward_data_algorithm::algo_1, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1));
static_assert(same(cudnn::backward_data_algorithm::fft, CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT));
static_assert(same(cudnn::backward_data_algorithm::fft_tiling, CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING));
static_assert(same(cudnn::backward_data_algorithm::winograd, CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD));
static_assert(same(cudnn::backward_data_algorithm::winograd_nonfused,
                   CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED));

static_assert(same(cudnn::backward_filter_algorithm::algo_0, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0));
static_assert(same(cudnn::backward_filter_algorithm::algo_1, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1));
static_assert(same(cudnn::backward_filter_algorithm::fft, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT));
static_assert(same(cudnn::backward_filter_algorithm::algo_3, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3));
static_assert(same(cudnn::backward_filter_algorithm::winograd, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD));
static_assert(same(cudnn::backward_filter_algorithm::winograd_nonfused,
                   CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED));
static_assert(same(cudnn::backward_filter_algorithm::fft_tiling, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING));

}  // namespace
