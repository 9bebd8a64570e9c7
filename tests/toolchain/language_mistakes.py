"""More of mistakes.py: named axes, sizes, loops, and the ops that are made of others."""

NAMES = "named axes: two that must be equal have different names"
SCAN = "scan([](auto carry, auto x) { return std::pair(%s, x); }, f<2>{}, f<3>{});"

LANGUAGE_MISTAKES: list[tuple[str, str]] = [
    ("f<batch>{} + f<{frames|batch}>{};", NAMES),
    ('f<named<"a">> t = f<named<"{b|a}">>{} * 2;', NAMES),
    ('value h = f<named<"c">>{} * 2; h = f<named<"{d|c}">>{} * 2;', NAMES),
    ('attend(f<named<"e">, 2, 3, 4>{}, f<named<"{f|e}">, 2, 3, 4>{}, heads{});', NAMES),
    ("expect<shape<2{, 3|}>>(f<2>{});", "expect: the value must have as many axes as the shape"),
    ("expect<shape<batch, batch>>(f<2, {3|2}>{});", "expect: the value must have the extents of the shape"),
    ("reshape<batch, {5|6}>(f<batch, 2, 3>{});", "reshape: the number of elements must stay the same"),
    # One mistake, however much follows it
    ("{auto|value} h = relu(f<2>{}); h = tanh(h);", "declare it with `value` rather than `auto`"),
    (
        "value total = {0.f|sum(f<2>{})}; total = total + sum(f<2>{}); (void)total.item();",
        "start a sum from its first term",
    ),
    (
        "f<5, 3> y = nn::linear<14, 3>{}(flatten(concat<1>(f<5, 7>{}, f<{4|5}, 7>{}))) + f<3>{};",
        "the parts must have the same extents on all other axes",
    ),
    ("f<9> y = relu(nn::linear<4, 9>{}(sum<{5|0}>(f<3, 4>{}))) * f<9>{};", "axis: it must be below the rank"),
    # Sizes
    ("known<2> - known<{3|2}>;", "sizes: a difference must not be negative"),
    ("expect_at_most(f<2>{}, known<{3|2}>, known<2>);", "a size is outside the range that the model is for"),
    ("expect_equal(f<2>{}, known<{3|2}>, known<2>);", "the sizes are not related as the model needs them"),
    ("known<2> / known<{0|1}>;", "sizes: a divisor must be at least 1"),
    ("full<float>(0, 1, 1, 1, 1, 1, 1, 1, 1{, 1|});", "sizes: a tensor has at most 8 axes"),
    ("expand(f<2, 1>{}, {|2, }3);", "expand: give a size for each axis"),
    ("expand(f<2, 1>{}, known<{4|2}>, 3);", "expand: an axis must have its size already, or extent 1"),
    ("narrow<0>(f<4>{}, known<{3|2}>, known<2>);", "narrow and select: the part must lie within the axis"),
    ("select<0>(f<4>{}, i<{1|}>{});", "a place that is data is one integer, with no axes"),
    # Loops
    ("scan(same, f<2>{}, std::tuple(f<3>{}, f<{4|3}>{}));", "scan: all sequences must have the same number of steps"),
    (SCAN % "{sum|relu}(carry)", "scan: the next carry must have the shape of the first"),
    (SCAN % "cast<{double|float}>(carry)", "next carries of the first ones' number and element types"),
    ("scan([](auto c, auto x) { return {c + x|std::pair(c, x)}; }, 0.f, f<3>{});", "the next carry and a result"),
    # Indexing
    ("tril(f<{|2, }2>{});", "tril and triu: the input must have at least 2 axes"),
    ("repeat<{|2, }2>(f<2, 3>{});", "repeat: give a count for each axis"),
    ("repeat_interleave<0>(f<2>{}, i<{3|2}>{}, 4);", "a vector with one for each cell of the axis"),
    ("unfold<window<2>{, ceil_mode|}>(image{});", "padding_end and dilation; fold takes output_size too"),
    ("fold<window<2>, output_size<3>>(f<1, 4, {5|4}>{});", "the cells of a window, the number of windows]"),
    ("scatter_add<0>(f<2>{}, i<3>{}, f<{4|3}>{});", "one element for each cell that the indices name"),
    ("masked_fill(f<1>{}, f<{2|1}>{} > 0, 1);", "masked_fill: the mask must broadcast to the input"),
    ("embedding_bag(i<{|2, }3>{}, f<4, 2>{});", "or else they and the offsets are vectors"),
    ("embedding_bag<bag_mode::sum>(i<2, 3>{}, f<4, 2>{}, f<2, {1|3}>{});", "must have the shape of the indices"),
    ("searchsorted(f<2, 3>{}, f<{3|2}, 5>{});", "has the leading axes of the numbers that are sought"),
    # Algebra
    ('einsum<"ij{-|->}ji">(f<2, 3>{});', "the first number is the place of the fault"),
    ('einsum<"ij{,jk|}">(f<2, 3>{});', "einsum: there must be one term for each operand"),
    ('einsum<"ij{k|}">(f<2, 3>{});', "einsum: a term must have one letter for each axis of its operand"),
    ('einsum<"ij->{k|j}">(f<2, 3>{});', "must be there once, and be in some operand"),
    ('einsum<"ij->j{j|i}">(f<2, 3>{});', "must be there once, and be in some operand"),
    ('einsum<"abcde,fgh{i|a}">(f<1, 1, 1, 1, 1>{}, f<1, 1, 1, 1>{});', "at most 8 operands, and 8 different axes"),
    ('einsum<"ij,jk">(f<2, 3>{}, f<{4|3}, 5>{});', "einsum: the axes of one letter must have the same extent"),
    ("inverse(f<{|2, }2>{});", "a matrix has at least 2 axes"),
    ("cholesky(f<2, {3|2}>{});", "the matrices must be square"),
    ("inverse(f<dynamic, {257|256}>{});", "a matrix has at most 256 rows"),
    ("solve(f<2, 2>{}, f<{3|2}>{});", "solve: the right side must have as many rows as the matrix"),
    ("rfft(f<{0|1}>{});", "the signal must have at least one sample"),
    ("irfft(f<5, {1|2}>{});", "irfft: the input is [..., frequencies, 2]"),
    ("stft<8>(f<20>{}, f<{6|8}>{});", "of the length that is transformed; pad a shorter one"),
    # Images and losses
    ("grid_sample<border_padding{, reflection_padding|}>(image{}, f<1, 2, 2, 2>{});", "and reflection_padding"),
    ("grid_sample(image{}, f<1, 2, 2, {3|2}>{});", "and the grid [N, height, width, 2]"),
    ("affine_grid(f<1, {3|2}, 3>{}, 2, 2);", "affine_grid: the matrices are [N, 2, 3]"),
    ("roi_align<2>(image{}, f<3, {4|5}>{});", "and the boxes [K, 5]"),
    ("nms<2>(f<3, 4>{}, f<{2|3}>{}, 0.5);", "nms: the boxes are [N, 4], and the scores [N]"),
    ("cross_entropy(f<2, 3>{}, f<2{|, 3}>{});", "labels that are probabilities must have the shape of the input"),
    ("ctc_loss(f<5, 2, 3>{}, i<{3|2}, 2>{}, i<2>{}, i<2>{});", "the targets [N, labels], and both lengths [N]"),
    ("nn::for_each_parameter([](auto&, auto&) {}, nn::linear<1, 1>{}, nn::linear<1, {2|1}>{});", "all of one type"),
]
