"""Code that must not compile. In each, `{wrong|right}` marks the mistake and its correction."""

from language_mistakes import LANGUAGE_MISTAKES

PRELUDE = """
#include <dsl/io.hpp>
#include <tenon.hpp>
using namespace tenon;
template <std::int64_t... Extents> using f = tensor<float, shape<Extents...>>;
template <std::int64_t... Extents> using i = tensor<std::int32_t, shape<Extents...>>;
template <std::int64_t... Extents> using q = tensor<std::int8_t, shape<Extents...>>;
constexpr auto batch = named<"batch">, frames = named<"frames">;
using image = f<1, 4, 8, 8>;
template <int Major, int Minor> using traits = cudnn::version_traits<Major, Minor>;
using cudnn::feature;
using heads = f<1, 2, 3, 4>;
using words = f<1, 3, 4>;
const auto same = [](auto carry, auto x) { return std::pair(carry, x); };
auto attend(const auto&... all) { return scaled_dot_product_attention(all...); }
template <class Cache> void cached(const auto& x, const auto&... rest) {
  Cache cache;
  inference(backend::eigen, [&](auto q) { return attend(q, rest..., cache); })(x);
}
struct plain_struct { nn::linear<1, 1> hidden; };
template <bool Right> struct renaming {
  TENON_MODULE(renaming, (nn::linear<1, 1>, fc));
  static constexpr nn::stored_as stored[] = {{Right ? "fc" : "cf", "head"}};
};
template <class Member> struct holder { TENON_MODULE(holder, (Member, member)); };
struct twice { float operator()(float x) const { return 2 * x; } };
struct first_column {
  static constexpr const char* name = "first_column";
  static constexpr extents shape(shape_check& check, extents x) {
    if (check.equal(x.rank, 2)) check.at_least(x[1], 1);
    return extents{x[0], 1};
  }
  void run(backend::eigen_t, auto y, auto x) const { for (int n = 0; n < x.extent(0); ++n) y(n, 0) = x(n, 0); }
  template <int> auto derivative(auto dy, auto, auto) const { return dy; }  // right only for one column
};
struct sized_by_member : first_column {
  constexpr extents shape(shape_check&, extents x) const { return x; }
};
"""

BY_HAND = "static constexpr cudnn::tensor_descriptor d"
SUPPORTED = "traits<9, 0>::require_support<d>();"
RNN = (
    "static constexpr cudnn::rnn_descriptor d{{.inputs = 4, .hidden = 4, {} .algorithm = cudnn::rnn_algorithm::{}}};"
    "traits<{}>::require_support<d>();"
)
MANY_PARTS = ", ".join(["a"] * 63)
LONG_CHAIN = " + ".join(["a"] * 62)

# The code, and a part of the message.
MISTAKES: list[tuple[str, str]] = [
    *LANGUAGE_MISTAKES,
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
    ("mean({i|f}<2>{});", "this op takes floating operands"),
    ("argmax<1>(f<2, {0|1}>{});", "arg forms: there must be an element to choose from"),
    ("argmax(f<65536, {65536|2}>{});", "argmax and argmin: the indices must fit in int32"),
    ("reshape<{5|6}>(f<2, 3>{});", "reshape: the number of elements must stay the same"),
    ("reshape<{4|2}, -1>(f<2, 3>{});", "reshape: dividing the elements by the given extents must leave no remainder"),
    ("reshape<{-1|2}, -1>(f<2, 3>{});", "reshape: at most one extent may be left to infer"),
    ("reshape<{-2|-1}>(f<2, 3>{});", "reshape: an extent is zero or more, or -1 to infer it"),
    ("reshape<{0|1}, -1>(f<0, 3>{});", "reshape: an extent can't be inferred beside one of zero"),
    ("reshape<1, 1, 1, 1, 1, 1, 1, 1{, 1|}>(f<1>{});", "reshape: a tensor has at most 8 axes"),
    ("flatten<1, {0|1}>(f<2, 3>{});", "flatten: the first axis must not come after the last"),
    # Products
    ("matmul(f<{|3}>{}, f<3, 4>{});", "matmul: each operand must have at least one axis"),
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
        "a size, factor, stride, dilation or group count must be at least 1",
    ),
    ("max_pool<window<2>, padding<{-1|1}>>(image{});", "options: padding must not be negative"),
    ("max_pool<window<2>, stride<1>{, stride<2>|}>(image{});", "options: each may be given only once"),
    ("max_pool<window<{9|8}>>(image{});", "the padded input must be at least as long as the dilated window"),
    (
        "max_pool<window<2>{, groups<2>|}>(image{});",
        "its options are window, stride, padding, padding_end, dilation, ceil_mode",
    ),
    ("max_pool<{stride|window}<2>>(image{});", "pooling: it needs one window<...> option"),
    ("max_pool<window<2>, padding<{2|1}>>(image{});", "pooling: padding must be at most half the window"),
    ("max_pool<window<3>, dilation<2>, padding<{2|1}>>(image{});", "padding must be at most half the window"),
    ("max_pool<window<{4097|2}>>(f<1, 1, 5000, 5000>{});", "pooling: a window has at most 2^24 cells"),
    (
        "conv<{ceil_mode|}>(image{}, f<2, 4, 3, 3>{});",
        "are stride, padding, padding_end, padding_same, dilation, groups, flip_kernel",
    ),
    ("conv<padding_same{, padding<1>|}>(image{}, f<2, 4, 3, 3>{});", "conv: give padding or padding_same, not both"),
    ("conv<padding_same, stride<{2|1}>>(image{}, f<2, 4, 3, 3>{});", "conv: padding_same needs a stride of 1"),
    ("nn::conv2d<4, 2, 3>{}(f<{|1, }4, 8, 8>{});", "conv: the input must have as many axes as the weight"),
    ("nn::conv2d<{3|4}, 2, 3>{}(image{});", "conv: the input's channels must equal the layer's input channels"),
    ("conv(image{}, f<{0|1}, 4, 3, 3>{});", "conv: there must be at least one input and one output channel"),
    ("conv<groups<2>>(image{}, f<{3|2}, 2, 3, 3>{});", "dividing the channels into the groups must leave no remainder"),
    ("nn::conv2d<{3|4}, 2, 3, groups<2>>{};", "into the groups must leave no remainder"),
    (
        "conv(image{}, f<2, 4, 3, 3>{}, f<{4|2}>{});",
        "the bias must be a vector with one element for each output channel",
    ),
    # Other libraries' arrays, and taps
    ("std::vector<float> v; view({std::move|}(v));", "view: this temporary would take its elements with it"),
    ("std::array<float, 1> a{}; view({Eigen::Vector3f(1, 2, 3)|std::span(a)});", "view: this temporary would take"),
    ("program<f<1>(f<1>)> p; Eigen::VectorXf v; p((v * 2){|.eval()});", "call .eval() on one of Eigen's expressions"),
    ('save({f<1>|state<float>}(), "a");', "for a tensor, use save_npy and load_npy"),
    ('{const |}nn::linear<1, 1> m; load(m, "a");', "load: the model is const"),
    ('{int|state<int>} n; load_checkpoint("a", n);', "keep a number in a state"),
    ("to_eigen(f<1, 1{, 1|}>{});", "to_eigen: it takes one or two axes"),
    (
        "std::vector<{double|float}> v; inference(backend::eigen, [](auto x) { return x; }).into(v, f<1>{});",
        "into: a target must be writable, and have its result's element type",
    ),
    ("program<f<2>(f<2>)> p; p(f<{3|2}>{});", "assignment: both sides must have the same extents"),
    ("expand<0>(f<{2|1}, 3>(), f<4>());", "expand: the axis must have extent 1"),
    # Recurrent layers
    ("nn::{gru|lstm}<4, 4, projection<2>>();", "lstm has projection too, and rnn nn::relu or nn::tanh"),
    ("nn::rnn<4, 4, nn::relu{, nn::tanh|}>();", "options: each may be given only once"),
    ("nn::gru<4, {0|1}>();", "recurrent layer: its inputs, hidden units and layers must each be at least 1"),
    ("nn::gru<1, 1, layers<{31|30}>>();", "recurrent layer: it has at most 30 layers"),
    ("nn::lstm<4, 4, projection<{4|3}>>();", "a projection must be from 1 to one less than the hidden units"),
    ("nn::lstm<{3|4}, 4, skip_input>();", "skip_input needs as many inputs as hidden units"),
    ("nn::gru<4, 4, nn::dropout<0.1>{|, layers<2>}>();", "dropout acts between layers, so it needs at least two"),
    ("nn::gru<4, 4>()(f<{|1, }2, 4>());", "recurrent layer: the input is [batch, steps, features]"),
    ("nn::gru<4, 4>()(f<1, 2, {5|4}>());", "recurrent layer: the input's last axis must equal the layer's input size"),
    ("nn::gru<4, 4>()(f<1, {0|1}, 4>());", "recurrent layer: the input must have at least one step"),
    (
        "nn::gru<4, 5, bidirectional>()(f<3, 2, 4>(), f<{1|2}, 3, 5>());",
        "a state is [layers * directions, batch, its size]",
    ),
    (
        "nn::lstm<4, 5, projection<2>>()(f<3, 2, 4>(), f<1, 3, 2>(), f<1, 3, {2|5}>());",
        "a state is [layers * directions",
    ),
    ("nn::gru<4, 5>()(f<3, 2, 4>(), i<{2|3}>());", "the lengths are a vector with one for each sample"),
    ("nn::lstm<4, 5>()(f<3, 2, 4>(), f<1, 3, 5>(){|, f<1, 3, 5>()});", "then no state or all"),
    ("nn::gru<4, 5>().weights<0{, true|}>();", "weights: there is no such layer or direction"),
    ("nn::gru_cell<4, 5{, layers<2>|}>();", "its option is no_bias; rnn_cell has nn::relu or nn::tanh too"),
    ("nn::rnn_cell<4, 5>()(f<{1, |}3, 4>(), f<3, 5>());", "recurrent cell: the input is [batch, features]"),
    ("nn::lstm_cell<4, 5>()(f<3, 4>(), f<3, 5>(), f<{1|3}, 5>());", "recurrent cell: a state is [batch, hidden units]"),
    (RNN.format("", "persistent_static", "{5|6}, 0"), "the persistent recurrent algorithms need version 6 or later"),
    (RNN.format("", "persistent_static_small", "8, {1|2}"), "persistent_static_small needs version 8.2 or later"),
    (RNN.format(".projected = 2,", "standard", "7, {0|1}"), "an LSTM's projection needs version 7.1 or later"),
    # Attention
    ("attend(heads{}, f<{|1, }2, 3, 4>{}, heads{});", "or all lack the same one or two of the first axes"),
    ("f<4{|, 4}> x; attend(x, x, x);", "or all lack the same one or two of the first axes"),
    ("attend(heads{}, f<{2|1}, 2, 3, 4>{}, heads{});", "queries, keys and values must have the same batch"),
    ("attend(heads{}, f<1, 2, 3, {5|4}>{}, heads{});", "queries and keys must have the same number of features"),
    ("attend(heads{}, heads{}, f<1, 2, {4|3}, 4>{});", "keys and values must have the same heads and length"),
    ("attend(heads{}, heads{}, f<1, 2, 3, {0|1}>{});", "there must be at least one head and one feature"),
    ("attend(f<1, {3|4}, 3, 4>{}, heads{}, heads{});", "heads by those of the keys must leave no remainder"),
    ("attend(words{}, words{}, words{}, f<{1, |}1, 3, 3>{});", "the mask can't have more axes than the queries"),
    ("attend(heads{}, heads{}, heads{}, f<3, {4|3}>{});", "must be 1 or those of [N, heads, queries, keys]"),
    ("attend(heads{}, heads{}, heads{}, {i|f}<3, 3>{});", "a mask holds bool, or floating numbers"),
    ("split_heads<{3|2}>(words{});", "dividing the width into the heads must leave no remainder"),
    ("nn::multi_head_attention<4, {3|2}>{}(words{});", "dividing the width into the heads must leave no remainder"),
    ("nn::transformer_decoder_layer<4, {3|2}, 8>{}(words{}, words{});", "into the heads must leave no remainder"),
    ("nn::multi_head_attention<4, 2, {ceil_mode|no_bias}>{};", "its options are nn::dropout and no_bias"),
    ("nn::multi_head_attention<4, 2>{}(f<{|1, }3, 4>{});", "each input is [batch, length, width]"),
    ("nn::multi_head_attention<4, 2>{}(f<1, 3, {6|4}>{});", "must equal the layer's input size"),
    ("nn::multi_head_attention<4, 2>{}(words{}, nn::key_padding_mask(f<{|1, }3>{}));", "it is [batch, keys]"),
    ("nn::multi_head_attention<4, 2>{}(words{}, nn::key_padding_mask(f<1, {4|3}>{}));", "heads, queries, keys]"),
    ("nn::multi_head_attention<4, 2>{}(words{}, nn::attn_mask(f<{|3, }3>{}));", "keys], with at least 2 axes"),
    ("nn::multi_head_attention<4, 2>{}(words{}, nn::attn_mask({i|f}<3, 3>{}));", "a mask holds bool"),
    ("nn::multi_head_attention<4, 2>{}(words{}, nn::causal{, nn::causal|});", "may be given only once"),
    ("nn::multi_head_attention<4, 2>{}(words{}, nn::{memory|attn}_mask(f<3, 3>{}));", "takes masks for a memory"),
    ("nn::transformer_encoder_layer<4, 2, 8, nn::{tanh|gelu}>{};", "one of nn::relu, nn::gelu and nn::gelu_tanh"),
    ("rotary(f<{|3, }4>{});", "rotary: the input is [..., length, features], with at least 2 axes"),
    ("rotary(f<3, {5|4}>{});", "rotary: dividing the features into pairs must leave no remainder"),
    ("rotary(words{}, i<{4|3}>{});", "or [samples, length] for an input with more than 2 axes"),
    ("rotary(words{}, i<{2|1}, 3>{});", "or [samples, length] for an input with more than 2 axes"),
    (
        "inference(backend::eigen, [](auto&) {})({nn::linear<1, 1>|std::array<state<float>, 1>}{});",
        "only states and caches",
    ),
    ("positions<1, {2|3}>(words{});", "positions: the sequence can't be longer than the context"),
    ("positions<1>(words{}, i<{1, 1|}>{});", "the start is one integer, or a vector with one for each sample"),
    ("positions<1>(words{}, {f|i}<>{});", "positions: the start must be int32, int64 or uint8"),
    ("cached<nn::kv_cache<1, 2, 8, 4>>({words|heads}{}, heads{}, heads{});", "must be [N, heads, length, features]"),
    ("cached<nn::kv_cache<1, {1|2}, 8, 4>>(heads{}, heads{}, heads{});", "the cache's batch, heads and features"),
    (
        "cached<nn::kv_cache<1, 2, 8, 4>>(f<1, 2, {1|3}, 4>{}, heads{}, heads{});",
        "one new key and value for each query",
    ),
    ("cached<nn::kv_cache<1, 2, {2|3}, 4>>(heads{}, heads{}, heads{});", "can't be longer than the capacity"),
    (
        "nn::kv_cache<1, 2, 8, 4> c;"
        "{training|inference}(backend::eigen, [&](auto x) { return attend(x, x, x, c); })(heads{});",
        "kv_cache: it takes the values of an inference program",
    ),
    # Losses, gradients and programs
    ("cross_entropy(f<{|2, }3>{}, i<2>{});", "nll_loss: the input is [N, classes, ...], with at least 2 axes"),
    ("cross_entropy(f<2, 3>{}, i<2{, 3|}>{});", "the labels must have the axes of the input, less the classes"),
    ("cross_entropy(f<2, 3>{}, i<{3|2}>{});", "there must be one label for each sample of the input"),
    ("cross_entropy(f<2, {0|1}>{}, i<2>{});", "nll_loss: there must be at least one class"),
    ("nll_loss(f<2, 3>{}, {f|i}<2>{});", "labels or indices of int32, int64 or uint8"),
    (
        "training(backend::eigen, [](auto x) { return gradient({|sum}(x), x); })(f<2>{});",
        "must be a scalar, with no axes; use sum or mean",
    ),
    ("{inference|training}(backend::eigen, [](auto x) { return gradient(x, x); })(f<>{});", "of a training program"),
    ("training(backend::eigen, [](auto x) { return jacobian(x, x); })(f<{1025|2}>{});", "use jvp or gradient"),
    (
        "training(backend::eigen, [](auto x, auto v) { return jvp(x, x, v); })(f<2>{}, f<{3|2}>{});",
        "the tangent must have the shape of x",
    ),
    ("inference(backend::eigen, [](auto x) { (void)x{.item()|}; })(f<>{});", "has no elements yet"),
    (
        "f<> t; inference(backend::eigen, [](auto x) { return x; }).into(std::tie(t{, t|}), t);",
        "into: give one target for each result",
    ),
    ("renaming<{0|1}> model;", "each entry of `stored` must name another member"),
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
    # Rearranging and indexing
    ("squeeze<{0|1}>(f<2, 1>{});", "squeeze: the axis must have extent 1"),
    ("permute<1{|, 0}>(f<2, 3>{});", "permute: it must list every axis"),
    ("permute<1, {-1|0}>(f<2, 3>{});", "permute: an axis may be listed only once"),
    ("pixel_shuffle<2>(f<{|4, }2, 3>{});", "the input is [..., C, H, W], with at least 3 axes"),
    ("pixel_shuffle<{3|2}>(image{});", "by the square of the factor must leave no remainder"),
    ("slice<0, 0, 2, {0|1}>(f<2>{});", "slice: the step must be at least 1"),
    ("slice<0, 1>(f<{|2}>{});", "the tensor must have at least one axis"),
    ("split<0, 2, {2|3}>(f<5>{});", "split: the sizes must add up to the extent of the axis"),
    ("split<0, 5, {-1|0}>(f<5>{});", "split: a size must not be negative"),
    ("concat<0>(f<2, 3>{}, f<{|2, }3>{});", "all parts must have the same number of axes"),
    ("concat<0>(f<2, 3>{}, f<2, {4|3}>{});", "the parts must have the same extents on all other axes"),
    ("stack<{3|2}>(f<2, 3>{}, f<2, 3>{});", "axis: it must be below the rank"),
    ("pad<1{|, 1}>(f<2>{});", "so halving their count must leave no remainder"),
    ("pad<1, 1, 1, 1>(f<{|2, }2>{});", "one pair for each axis, and at most three to reflect or replicate"),
    ("pad<-1, {-2|-1}>(f<2>{});", "pad: negative padding can't take more cells than there are"),
    ("pad<{2|1}, 0, pad_mode::reflect>(f<2>{});", "pad: to reflect, the padding must be less than the extent"),
    ("pad<1, 0, pad_mode::replicate>(f<{0|1}>{});", "to reflect or replicate, the axis must have at least one cell"),
    ("pad<1, 0, pad_mode::reflect>(f<2>{}{, 1|});", "only pad_mode::constant takes a value"),
    ("gather<0>(f<2, 3>{}, i<{|2, }3>{});", "the indices must have as many axes as the input, and at least one"),
    ("gather<0>(f<2, 3>{}, i<5, {4|3}>{});", "on the other axes, the indices can't be longer than the input"),
    ("embedding(i<2>{}, f<{|2, }3>{});", "embedding: the weight must have 2 axes, [rows, features]"),
    ("nn::embedding<4, 2>{}({f|i}<2>{});", "labels or indices of int32"),
    ("one_hot<2>(i<1, 1, 1, 1, 1, 1, 1{, 1|}>{});", "the result must have at most 8 axes"),
    ("one_hot<{0|1}>(i<2>{});", "one_hot: there must be at least one class"),
    ("top_k<{4|3}>(f<3>{});", "top_k: k must be between 0 and the extent of the axis"),
    ("top_k<1>(f<{|1}>{});", "top_k: the input must have at least one axis"),
    ("top_k<1>(f<{4294967296|2}>{});", "top_k: the indices must fit in int32"),
    ("matmul(f<2, 3, 4>{}, f<{3|2}, 4, 5>{});", "must be equal or 1"),
    # Transposed convolution, averages and upsampling
    ("conv_transpose<{ceil_mode|}>(image{}, f<4, 2, 3, 3>{});", "output_padding, dilation, groups, flip_kernel"),
    (
        "conv_transpose<stride<2>, output_padding<{2|1}>>(image{}, f<4, 2, 3, 3>{});",
        "must be less than the stride or the dilation",
    ),
    (
        "conv_transpose<padding<{5|4}>>(image{}, f<4, 2, 3, 3>{});",
        "once the padding is taken off, must have at least one cell",
    ),
    ("nn::conv_transpose2d<4, {3|2}, 3, groups<2>>{}(image{});", "into the groups must leave no remainder"),
    ("nn::conv2d<4, 2, 3, no_bias{, no_bias|}>{}(image{});", "options: each may be given only once"),
    ("nn::conv2d<4, 2, 3{, output_padding<1>|}>{}(image{});", "conv: its options are"),
    ("nn::conv{1|2}d<4, 2, dims(3, 1)>{}(image{});", "give one number for each spatial axis"),
    (
        "avg_pool<window<2>{, dilation<2>|}>(image{});",
        "window, stride, padding, padding_end, ceil_mode, exclude_padding",
    ),
    ("max_pool<window<2>{, exclude_padding|}>(image{});", "max_pool: its options are"),
    ("global_avg_pool(f<1, 1, {0|1}>{});", "a spatial axis must have at least one cell"),
    ("adaptive_max_pool<{0|1}>(image{});", "must be at least 1"),
    ("upsample_nearest<scale_factor<2>{, align_corners|}>(image{});", "the nearest form align_corners and antialias"),
    (
        "upsample_linear<scale_factor<2>{, output_size<4>|}>(image{});",
        "one of scale_factor, output_size, and a tensor to match or a size for each spatial axis",
    ),
    ("upsample_linear(image{}, f<{|1, }1, 4, 4>{});", "the tensor to match must have as many axes as the input"),
    # Norms, layers and the user's ops
    ("lrn<3>(f<{|1, }4>{});", "lrn: the input is [N, C, ...], with at least 2 axes"),
    ("lrn_within_channel<{2|3}>(image{});", "so halving it must leave a remainder of 1"),
    ("instance_norm(f<2, 4{|, 3}>{});", "instance norm 3, and layer norm those that it spans"),
    ("nn::batch_norm<{3|4}>{}(image{});", "with one element for each of the input's channels"),
    ("nn::instance_norm<{3|4}>{}(image{});", "with one element for each of the input's channels"),
    (
        "nn::group_norm<{3|2}, 4>{}(image{});",
        "group_norm: dividing the channels into the groups must leave no remainder",
    ),
    ("batch_norm(f<{1|2}, 4, 1, 1>{});", "or put a batch norm in evaluation mode"),
    ("nn::layer_norm<{7|8}>{}(image{});", "the weight and bias must have the extents of the input's last axes"),
    ("nn::rms_norm<{7|8}, nn::no_affine>{}(image{});", "the extents of the input's last axes"),
    ("nn::group_norm<2, 4{, nn::momentum<0.1>|}>{}(image{});", "batch_norm has momentum too, and layer_norm no_bias"),
    ("nn::batch_norm<4, nn::eps<1e-3>{, nn::eps<1e-4>|}>{}(image{});", "options: each may be given only once"),
    ("prelu(image{}, f<4{, 1|}>{});", "weights for each channel must be a vector, with one axis"),
    ("nn::dropout<{1.5|0.5}>{};", "dropout: the probability must be between 0 and 1"),
    ("dropout_channels(f<{|1, }4>{});", "dropout_channels: the input is [N, C, ...], with at least 2 axes"),
    ("nn::sequential<{|shape<3>, }nn::linear<nn::infer, 2>>{}(f<3>{});", "and a static extent there"),
    ("nn::sequential<shape<2, {dynamic|3}>, nn::linear<nn::infer, 2>>{}(f<2, 3>{});", "and a static extent there"),
    ("nn::sequential<shape<3>, nn::linear<{4|3}, 2>, nn::relu>{}(f<3>{});", "must equal the layer's input size"),
    (
        "nn::sequential<shape<dynamic, 4, 6, 6>, nn::conv2d<nn::infer, 8, {7|3}>, nn::flatten<>,"
        " nn::sequential<nn::linear<nn::infer, 3>>>{}(f<2, 4, 6, 6>{});",
        "as long as the dilated window",
    ),
    (
        "training(backend::eigen, [](auto x) { return gradient(sum(top_k<{9|2}>(x).first), x); })(f<6>{});",
        "k must be between",
    ),
    ("where(f<2>{}{| > 0}, 1, 2);", "where: the condition must be bool"),
    ("mse_loss(f<3, 1>{}, f<3{|, 1}>{});", "loss: the target must have the shape of the input"),
    ("nll_loss(f<2, 3>{}, i<2>{}, f<{2|3}>{});", "the weights must be a vector with one element for each class"),
    ("apply_op(first_column{}, f<{|2, }3>{});", "the op's shape rule needs these two numbers to be equal"),
    ("apply_op({sized_by_member|first_column}{}, f<2, 1>{});", "`shape` must be static"),
    (
        "program<f<>(f<dynamic, {dynamic|1}>)>{}(std::vector<float>(2));",
        "a vector can't tell the extents of several dynamic axes",
    ),
    ("apply_op(first_column{}, f<2, {0|1}>{});", "needs the first number to be at least the second"),
    (
        "training(backend::eigen, [](auto x) { return apply_op(first_column{}, x); })(f<2, {3|1}>{});",
        "apply_op: the derivative must have the shape of its input",
    ),
    (
        "{training|inference}(backend::eigen, [](auto x) { return elementwise(twice{}, x); })(f<2>{});",
        "the functor needs derivative(x)",
    ),
    (f"f<2> a; concat<0>({MANY_PARTS}{{, a|}});", "they take at most 63 parts at once"),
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
    ("cudnn::lrn_descriptor_of<{0|1}>();", "lrn: the size must be at least 1"),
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
    (
        "int8_linear<float>(q<1, 2>{}, q<3, 2>{}, f<{2|3}>{}, f<3>{});",
        "vectors with one element for each output channel",
    ),
    ("int8_linear<float>(q<1, 2>{}, q<3, 2>{}, f<3>{}, f<3>{}, q<{2|1}, 3>{});", "must have the shape of the result"),
    (
        "tensor<std::int8_t, shape<1, {6|8}>, backend::eigen_t, channels_blocked<4>> t;",
        "channels_blocked: dividing the channels into the blocks must leave no remainder",
    ),
    ("in_blocks<4>(q<{|1, }4>{});", "channels_blocked: the shape is [N, C, ...], with at least 2 axes"),
    ("in_blocks<{8|4}>(q<1, 8>{});", "takes int8 in blocks of 4 or 32, or uint8"),
    (
        "tensor<std::int8_t, shape<1, 4>, backend::eigen_t, {row_major|channels_blocked<4>}> y;"
        "inference(backend::eigen, [](auto x) { return in_blocks<4>(x); }).into(y, q<1, 4>{});",
        "channels_blocked just as its result is",
    ),
    ("int8_conv<std::int32_t>({f|q}<1, 1, 2>{}, q<1, 1, 1>{});", "int8: the input is int8 or uint8"),
    ("{training|inference}(backend::eigen, [](auto x) { return quantize(x, 1); })(f<2>{});", "have no gradient"),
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
    ("traits<9, {9|10}>::require<feature::fused_attention>();", "attention needs version 9.10 or later"),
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
