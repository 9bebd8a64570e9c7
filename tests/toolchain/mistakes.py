"""Code that must not compile. In each, `{wrong|right}` marks the mistake and its correction."""

PRELUDE = """
#include <tenon.hpp>
using namespace tenon;
template <std::int64_t... Extents> using f = tensor<float, shape<Extents...>>;
template <std::int64_t... Extents> using i = tensor<std::int32_t, shape<Extents...>>;
using image = f<1, 4, 8, 8>;
template <int Major, int Minor> using traits = cudnn::version_traits<Major, Minor>;
using cudnn::feature;
struct plain_struct { nn::linear<1, 1> hidden; };
template <class Member> struct holder { TENON_MODULE(holder, (Member, member)); };
"""

BY_HAND = "static constexpr cudnn::tensor_descriptor d"
SUPPORTED = "traits<9, 0>::require_support<d>();"
LONG_CHAIN = " + ".join(["a"] * 62)

# The code, and a part of the message.
MISTAKES: list[tuple[str, str]] = [
    # Tensors
    ("f<2> t{1, 2{, 3|}};", "tensor: give exactly one value for each element"),
    ("f<{dynamic|2}> t{1, 2};", "takes extents{...}, not values"),
    ("f<2, 2> t; t({|0, }0) = 1;", "indexing: give one index for each axis"),
    ("(void)f<{2|1}>{}.item();", "item: the tensor must have exactly one element"),
    ("f<2> t = f<2{, 1|}>{};", "assignment: both sides must have the same number of axes"),
    ("f<2> t = f<{3|2}>{} * 2;", "assignment: both sides must have the same extents"),
    ("f<2> t = {i|f}<2>{} * 2;", "assignment: both sides must have the same element type"),
    ("{const |}float x[2]{}; view<shape<2>>(x) = f<2>{};", "this view is read-only"),
    ("float x[2]{}; view<shape<dynamic>>(x{|, extents{2}});", "a dynamic axis needs extents"),
    ("value h = f<2>{} * 2; h = f<{3|2}>{} * 2;", "it must have the same shape, dynamic axes included"),
    ("(void)sizeof(shape<1, 1, 1, 1, 1, 1, 1, 1{, 1|}>);", "shape: a tensor has at most 8 axes"),
    ("batches({}, f<{|2}>{});", "batches: each tensor needs a first axis that counts the samples"),
    ("batches({}, f<2>{}, f<{3|2}>{});", "batches: all tensors must have the same number of samples"),
    # Element-wise ops, reductions and views
    ("f<2, 3>{} + f<{2|3}>{};", "broadcasting: extents, matched from the last axis, must be equal or 1"),
    (f"f<2> a; {LONG_CHAIN}{{ + a|}};", "element-wise chain: too many operands in one expression; assign a part of it"),
    ("sum<{2|1}>(f<2, 3>{});", "axis: it must be below the rank"),
    ("log_softmax<{-3|-2}>(f<2, 3>{});", "axis: a negative one must be at least minus the rank"),
    ("sum<1, {-1|0}>(f<2, 3>{});", "reduction: an axis may be listed only once"),
    ("mean({i|f}<2>{});", "this op takes float or double"),
    ("argmax<0{, 1|}>(f<2, 3>{});", "argmax: it takes one axis, or none for all elements"),
    ("argmax<1>(f<2, {0|1}>{});", "argmax: there must be an element to choose from"),
    ("argmax(f<65536, {65536|2}>{});", "argmax: the indices must fit in int32"),
    ("reshape<{5|6}>(f<2, 3>{});", "reshape: the number of elements must stay the same"),
    ("reshape<{4|2}, -1>(f<2, 3>{});", "reshape: dividing the elements by the given extents must leave no remainder"),
    ("reshape<{-1|2}, -1>(f<2, 3>{});", "reshape: at most one extent may be left to infer"),
    ("reshape<{-2|-1}>(f<2, 3>{});", "reshape: an extent is zero or more, or -1 to infer it"),
    ("reshape<{0|1}, -1>(f<0, 3>{});", "reshape: an extent can't be inferred beside one of zero"),
    ("reshape<1, 1, 1, 1, 1, 1, 1, 1{, 1|}>(f<1>{});", "reshape: a tensor has at most 8 axes"),
    ("flatten<1, {0|1}>(f<2, 3>{});", "flatten: the first axis must not come after the last"),
    # Products
    ("matmul(f<{|2, }3>{}, f<3, 4>{});", "matmul: each operand must be a matrix, with 2 axes"),
    ("matmul(f<2, 3>{}, f<{4|3}, 4>{});", "matmul: the columns of the left operand must equal the rows of the right"),
    ("matmul(f<2, 3>{}, cast<{double|float}>(f<3, 4>{}));", "operands of one type"),
    ("linear(f<{|3}>{}, f<2, 3>{});", "linear: the input must have at least one axis"),
    ("linear(f<3>{}, f<{|2, }3>{});", "linear: the weight must have 2 axes, [out, in]"),
    ("nn::linear<3, 2>{}(f<5, {4|3}>{});", "linear: the input's last axis must equal the layer's input size"),
    ("linear(f<3>{}, f<2, 3>{}, f<{3|2}>{});", "linear: the bias must be a vector with one element for each output"),
    ("nn::linear<3, 2, {ceil_mode|no_bias}>{};", "linear: its one option is no_bias"),
    # Convolution and pooling
    ("max_pool<window<2>>(f<{|1, }4, 8>{});", "the input is [N, C, spatial...], with at least 3 axes"),
    ("max_pool<window<1>>(f<1, 1, 1, 1, 1{, 1|}>{});", "the input is [N, C, spatial...], with at most 5 axes"),
    ("max_pool<window<2, 2{, 2|}>>(image{});", "options: give one number for each spatial axis, or one for all"),
    (
        "max_pool<window<2>, stride<{0|1}>>(image{});",
        "a window, kernel, stride, dilation or group count must be at least 1",
    ),
    ("max_pool<window<2>, padding<{-1|1}>>(image{});", "options: padding must not be negative"),
    ("max_pool<window<2>, stride<1>{, stride<2>|}>(image{});", "options: each may be given only once"),
    ("max_pool<window<{9|8}>>(image{});", "the padded input must be at least as long as the dilated window"),
    ("max_pool<window<2>{, groups<2>|}>(image{});", "its options are window, stride, padding, dilation, ceil_mode"),
    ("max_pool<{stride|window}<2>>(image{});", "max_pool: it needs one window<...> option"),
    ("max_pool<window<2>, padding<{2|1}>>(image{});", "max_pool: padding must be at most half the window"),
    ("max_pool<window<3>, dilation<2>, padding<{2|1}>>(image{});", "padding must be at most half the window"),
    ("max_pool<window<{4097|2}>>(f<1, 1, 5000, 5000>{});", "max_pool: a window has at most 2^24 cells"),
    (
        "conv<{ceil_mode|}>(image{}, f<2, 4, 3, 3>{});",
        "are stride, padding, padding_same, dilation, groups, flip_kernel",
    ),
    ("conv<padding_same{, padding<1>|}>(image{}, f<2, 4, 3, 3>{});", "conv: give padding or padding_same, not both"),
    ("conv<padding_same, stride<{2|1}>>(image{}, f<2, 4, 3, 3>{});", "conv: padding_same needs a stride of 1"),
    ("nn::conv2d<4, 2, 3>{}(f<{|1, }4, 8, 8>{});", "conv: the input must have as many axes as the weight"),
    ("nn::conv2d<{3|4}, 2, 3>{}(image{});", "conv: the input's channels must equal the layer's input channels"),
    ("conv(image{}, f<{0|1}, 4, 3, 3>{});", "conv: there must be at least one input and one output channel"),
    ("conv<groups<2>>(image{}, f<{3|2}, 2, 3, 3>{});", "dividing the channels into the groups must leave no remainder"),
    ("nn::conv2d<{3|4}, 2, 3, groups<2>>{};", "conv2d: the input channels must divide into the groups"),
    (
        "conv(image{}, f<2, 4, 3, 3>{}, f<{4|2}>{});",
        "the bias must be a vector with one element for each output channel",
    ),
    # Losses, gradients and programs
    ("cross_entropy(f<{|2, }3>{}, i<2>{});", "cross_entropy: the logits are [N, classes, ...], with at least 2 axes"),
    ("cross_entropy(f<2, 3>{}, i<2{, 3|}>{});", "the labels must have the axes of the logits, less the classes"),
    ("cross_entropy(f<2, 3>{}, i<{3|2}>{});", "cross_entropy: there must be one label for each sample of the logits"),
    ("cross_entropy(f<2, {0|1}>{}, i<2>{});", "cross_entropy: there must be at least one class"),
    ("cross_entropy(f<2, 3>{}, {f|i}<2>{});", "labels of int32, int64 or uint8"),
    (
        "training(backend::eigen, [](auto x) { return gradient({|sum}(x), x); })(f<2>{});",
        "must be a scalar, with no axes; use sum or mean",
    ),
    ("{inference|training}(backend::eigen, [](auto x) { return gradient(x, x); })(f<>{});", "of a training program"),
    ("inference(backend::eigen, [](auto x) { (void)x{.item()|}; })(f<>{});", "has no elements yet"),
    (
        "f<> t; inference(backend::eigen, [](auto x) { return x; }).into(std::tie(t{, t|}), t);",
        "into: give one target for each result",
    ),
    ("holder<{plain_struct|nn::linear<1, 1>}> model; optim::sgd sgd{model};", "a struct with TENON_MODULE"),
    (
        "holder<{std::initializer_list|std::type_identity_t}<nn::linear<1, 1>>> model; optim::sgd sgd{model};",
        "or a std::array of",
    ),
    (
        "state<float> s; inference(backend::eigen, [&](auto x) { {value|decltype(x)} h = s; h = h + x; })(f<>{});",
        "as in `decltype(x) h = w;`",
    ),
    ("{to(backend::cudnn, f<>{})|f<>{}};", "define TENON_CUDNN"),
    # Descriptors
    (
        "cudnn::tensor_descriptor_of<float, shape<{2147483648|2147483647}>>();",
        "extents, strides and element counts in 32 bits",
    ),
    ("cudnn::tensor_descriptor_of<float, shape<dynamic, 65536, {65536|2}>>(extents{1});", "in 32 bits"),
    (
        "static constexpr auto d = cudnn::tensor_descriptor_of<float, shape<2, {0|1}>>(); (void)d;",
        "no extent of 0; skip empty tensors",
    ),
    (
        "cudnn::tensor_descriptor_of<std::int8_t, shape<1, {6|8}>, channels_blocked<4>>();",
        "into the blocks must leave no remainder",
    ),
    (
        "cudnn::tensor_descriptor_of<{float|std::int8_t}, shape<1, 8>, channels_blocked<4>>();",
        "channels_blocked takes int8",
    ),
    (
        "cudnn::bias_descriptor_of<float, shape<{|1, }4>>();",
        "descriptor: the shape is [N, C, ...], with at least 2 axes",
    ),
    (
        "cudnn::pooling_descriptor_of<cudnn::pooling_mode::maximum, shape<1, 1, 4>, window<2>{, ceil_mode|}>();",
        "takes only window, stride and padding",
    ),
    ("cudnn::lrn_descriptor_of<{0|1}>();", "lrn descriptor: the size must be at least 1"),
    ("cudnn::lrn_descriptor_of<{17|16}>();", "lrn descriptor: cuDNN takes a size of at most 16"),
    (
        "cudnn::rnn_descriptor_of<float, cudnn::rnn_cell::gru, 4, {0|1}>();",
        "hidden units and layers must each be at least 1",
    ),
    (
        "cudnn::pooling_descriptor_of<cudnn::pooling_mode::maximum, shape<1, 1, 2>, window<{3|2}>>();",
        "as long as the dilated window",
    ),
    (f"{BY_HAND}{{{{}}, {{}}, extents{{1}}, strides{{{{-1|1}}}}}}; {SUPPORTED}", "no number in it may be negative"),
    (
        f"{BY_HAND}{{{{}}, {{}}, extents{{1}}, strides{{1{{, 1|}}}}}}; {SUPPORTED}",
        "must all have one number for each axis",
    ),
    (
        f"{BY_HAND}{{cudnn::data_type::int8x4, cudnn::tensor_format::nchw_vect_c,"
        f" extents{{1, 4}}, strides{{{{9|1}}, 1}}}}; {SUPPORTED}",
        "blocked channels must be packed",
    ),
    # Versions
    (
        "static constexpr auto d = cudnn::rnn_descriptor_of<bfloat16, cudnn::rnn_cell::gru, 4, 4>();"
        "traits<{8|9}, 9>::require_support<d>();",
        "a recurrent layer in bfloat16 needs version 9 or later",
    ),
    ("(void)traits<{3|4}, 0>::number;", "Tenon needs version 4 or later"),
    ("traits<{4|5}, 0>::require<feature::rnn>();", "recurrent layers need version 5 or later"),
    ("traits<{5|6}, 1>::require<feature::dilation>();", "dilation needs version 6 or later"),
    ("traits<{5|6}, 1>::require<feature::fused_convolution>();", "bias and activation needs version 6 or later"),
    ("traits<{5|6}, 1>::require<feature::int8>();", "int8, int32 and NCHW_VECT_C need version 6 or later"),
    ("traits<{5|6}, 1>::require<feature::elu>();", "ELU needs version 6 or later"),
    ("traits<{5|6}, 1>::require<feature::deterministic_pooling>();", "max pooling needs version 6 or later"),
    ("traits<{6|7}, 0>::require<feature::tensor_cores>();", "tensor cores need version 7 or later"),
    ("traits<7, {0|1}>::require<feature::uint8>();", "uint8 needs version 7.1 or later"),
    (
        "traits<7, {0|1}>::require<feature::identity_activation>();",
        "the identity activation needs version 7.1 or later",
    ),
    ("traits<7, {1|6}>::require<feature::int8x32>();", "int8 in blocks of 32 needs version 7.6 or later"),
    ("traits<{7|8}, 9>::require<feature::graph_api>();", "the graph API needs version 8.9 or later"),
    ("traits<8, {0|1}>::require<feature::bfloat16>();", "bfloat16 needs version 8.1 or later"),
    ("traits<8, {0|9}>::require<feature::wide_integers>();", "int64 and bool need version 8.9 or later"),
    (
        "static constexpr auto d = cudnn::convolution_descriptor_of<float, shape<2, 1, 3>, groups<2>>();"
        "traits<{6|7}, 0>::require_support<d>();",
        "need version 7 or later; conv loops over them before that",
    ),
    (
        "static constexpr auto d = cudnn::convolution_descriptor_of<float, shape<2, 1, {2|3}>, padding_same>();"
        "traits<9, 0>::require_support<d>();",
        "legacy calls take the same padding on both sides",
    ),
]
