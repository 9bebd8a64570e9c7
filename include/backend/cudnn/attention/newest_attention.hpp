#pragma once

#include "../../../dsl/ops/quantized/streamed.hpp"
#include "attention_tiles.hpp"

// One new position in one kernel: it turns the query and the key, appends to the cache, and attends. A team of lanes
// takes a key, a packet each. Blocks share a long cache in stretches, and the last of them to finish joins their parts.
namespace tenon::detail {
namespace gpu {

inline constexpr int keys_ahead = 4;

/// A block has room for the parts of its warps, at the greatest depth.
template <class T>
inline constexpr int part_room = block_threads / warp_threads*(warp_threads* widest_packet<T> + 2);

/// The new position's features of each head, before any `rotary`.
template <class T>
struct newest_row {
  [[nodiscard]] __device__ T item(int64_t sample, int64_t head, int feature, int depth) const {
    const T* const x = rows.at(sample, head);
    const T own = x[feature];
    if (angles == nullptr) return own;
    const int pairs = depth / 2;
    const bool is_second = interleaves ? feature % 2 == 1 : feature >= pairs;
    const int pair = interleaves ? feature / 2 : is_second ? feature - pairs : feature;
    const float2 turn = reinterpret_cast<const float2*>(angles + sample * angle_step)[pair];
    const float other = x[feature + (is_second ? -1 : 1) * (interleaves ? 1 : pairs)];
    return T(float(own) * turn.x + (is_second ? other : -other) * turn.y);
  }

  head_rows<const T> rows;
  bool interleaves = false;
  int64_t angle_step = 0;  ///< from one sample's to the next
  const float* angles = nullptr;
};

template <class T>
struct newest_job {
  newest_row<T> fresh[3];  ///< the query, the key and the value
  head_rows<T> kept[2];
  int heads;
  int group;  ///< the heads that share one of the keys'
  int depth;
  int team;
  int splits;
  int64_t capacity;
  float scale;
  bool counts_each_sample;
  const int* fault;
  unsigned* finished;  ///< for each head: how many of its blocks have, which goes back to 0
  float* parts = nullptr;
  int64_t* length = nullptr;
  const int64_t* new_length = nullptr;
  T* y = nullptr;
};

/// Of some keys, `depth` sums of weighted values, the total of the weights, and the score that those are relative to.
/// Joins one feature of so many such parts.
__device__ inline float joined_parts(const float* parts, int count, int depth, int feature,
                                     running_softmax<float>& all) {
  float sum = 0;
#pragma unroll 8
  for (int part = 0; part < count; ++part) all.peak = fmaxf(all.peak, parts[part * (depth + 2) + depth + 1]);
#pragma unroll 8
  for (int part = 0; part < count; ++part) {
    const float* const own = parts + part * (depth + 2);
    const float peak = own[depth + 1];
    const float fading = peak < all.peak ? expf(peak - all.peak) : 1;
    sum += fading * own[feature];
    all.total += fading * own[depth];
  }
  return sum;
}

template <class T>
__global__ void __launch_bounds__(block_threads) attend_newest(const __grid_constant__ newest_job<T> job) {
  constexpr int lanes = widest_packet<T>;
  constexpr int warps = block_threads / warp_threads;
  __shared__ packet<T, lanes> fresh[3][warp_threads];
  __shared__ float warp_parts[part_room<T>];
  admit_next();
  const int thread = static_cast<int>(threadIdx.x);
  const int split = static_cast<int>(blockIdx.x % job.splits);
  const int query = static_cast<int>(blockIdx.x / job.splits);
  const int sample = query / job.heads;
  const int head = query % job.heads;
  const int teams = block_threads / job.team;
  const int stretch = teams * keys_ahead;
  const int own_team = thread / job.team;
  const int place = thread % job.team;
  const int key_head = head / job.group;
  const bool has_features = place * lanes < job.depth;
  const auto kept_at = [&](int part, int64_t key) { return job.kept[part].at(sample, key_head, key) + place * lanes; };
  words<T, lanes> held[keys_ahead][2]{};
  const auto fetch = [&](int64_t start, int64_t end) {
    for_lanes<2 * keys_ahead>([&](int item) {
      const int64_t key = start + item / 2 * teams + own_team;
      if (has_features && key < end) held[item / 2][item % 2] = load_words<lanes>(kept_at(item % 2, key), 0);
    });
  };
  if (split == 0 && thread < 2)
    prefetch(job.kept[thread].at(sample, key_head), lesser(stretch, job.capacity) * job.depth * sizeof(T));
  await_inputs();

  // The first stretch doesn't wait for the length. What lies past that is dropped.
  const int64_t end = job.new_length[job.counts_each_sample ? sample : 0];
  if (split == 0) fetch(0, job.capacity);
  const bool writes = *job.fault == 0;
  const int feature = ::min(thread, job.depth - 1);
  T turned[3];
  for_lanes<3>(
      [&](int part) { turned[part] = job.fresh[part].item(sample, part == 0 ? head : key_head, feature, job.depth); });
  if (thread < job.depth)
    for_lanes<3>([&](int part) { fresh[part][thread / lanes].items[thread % lanes] = turned[part]; });
  if (int64_t{split} * stretch >= greater(end, 1)) return;
  const int splits =
      end >= int64_t{job.splits} * stretch ? job.splits : (::max(static_cast<int>(end), 1) - 1) / stretch + 1;
  if (writes && thread + split + head == 0 && (job.counts_each_sample || sample == 0)) job.length[sample] = end;

  running_softmax<float> softmax;
  float sums[lanes]{};
  for (int64_t start = int64_t{split} * stretch; start < end; start += int64_t{splits} * stretch) {
    const auto key_of = [&](int round) { return start + round * teams + own_team; };
    if (start > 0) fetch(start, end - 1);
    if (start == int64_t{split} * stretch) __syncthreads();
    const packet<T, lanes> q = has_features ? fresh[0][place] : packet<T, lanes>{};
    float scores[keys_ahead];
    float highest = -INFINITY;
    for_lanes<keys_ahead>([&](int round) {
      for_lanes<2>([&](int part) {
        if (key_of(round) >= end) held[round][part] = words<T, lanes>{};
        if (!has_features || key_of(round) != end - 1) return;
        held[round][part] = same_bits<words<T, lanes>>(fresh[1 + part][place]);
        if (writes && head == key_head * job.group) store(kept_at(part, end - 1), 0, fresh[1 + part][place]);
      });
      scores[round] = 0;
      for_lanes<lanes>(
          [&](int lane) { scores[round] += float(q.items[lane]) * float(items_of<T>(held[round][0]).items[lane]); });
    });
    for (int distance = job.team / 2; distance > 0; distance /= 2)
      for_lanes<keys_ahead>([&](int round) { scores[round] += __shfl_xor_sync(~0U, scores[round], distance); });
    for_lanes<keys_ahead>([&](int round) {
      scores[round] = key_of(round) < end ? scores[round] * job.scale : -INFINITY;
      highest = fmaxf(highest, scores[round]);
    });
    for (int distance = job.team; distance < warp_threads; distance *= 2)
      highest = fmaxf(highest, __shfl_xor_sync(~0U, highest, distance));
    const float fading = softmax.rise_to(highest);
    for (float& sum : sums) sum *= fading;
    for_lanes<keys_ahead>([&](int round) {
      const float weight = scores[round] == -INFINITY ? 0 : expf(scores[round] - softmax.peak);
      softmax.total += weight;
      for_lanes<lanes>([&](int lane) { sums[lane] += weight * float(items_of<T>(held[round][1]).items[lane]); });
    });
  }

  for (int distance = job.team; distance < warp_threads; distance *= 2) {
    softmax.total += __shfl_xor_sync(~0U, softmax.total, distance);
    for (float& sum : sums) sum += __shfl_xor_sync(~0U, sum, distance);
  }
  float* const own_part = warp_parts + own_warp() * (job.depth + 2);
  if (own_lane() < job.team && has_features)
    for_lanes<lanes>([&](int lane) { own_part[place * lanes + lane] = sums[lane]; });
  if (own_lane() == 0) own_part[job.depth] = softmax.total, own_part[job.depth + 1] = softmax.peak;
  __syncthreads();
  softmax = {};
  float sum = joined_parts(warp_parts, warps, job.depth, feature, softmax);
  if (splits > 1) {
    float* const parts = job.parts + int64_t{query} * job.splits * (job.depth + 2);
    float* const own = parts + split * (job.depth + 2);
    if (thread < job.depth) own[thread] = sum;
    if (thread == 0) own[job.depth] = softmax.total, own[job.depth + 1] = softmax.peak;
    __threadfence();
    __syncthreads();
    if (__syncthreads_or(thread == 0 && atomicInc(job.finished + query, splits - 1) == splits - 1U) == 0) return;
    __threadfence();
    softmax = {};
    for (int item = thread; item < splits * (job.depth + 2); item += block_threads)
      warp_parts[item] = __ldcg(parts + item);
    __syncthreads();
    sum = joined_parts(warp_parts, splits, job.depth, feature, softmax);
  }
  if (thread < job.depth)
    job.y[int64_t{query} * job.depth + thread] = T(sum * attention_terms<T>::inverse_of(softmax.total));
}

template <class T>
class newest_attention final : public launcher {
  using op = op::newest_attention;

 public:
  [[TENON_COLD]] newest_attention(const op& how, const problem& task)
      : device_(device_context::of(task)),
        queries_(task.in[op::query].extents.product(0, 2)),
        finished_(static_cast<size_t>(queries_) * sizeof(unsigned), device_.where) {
    const axes& kept = task.in[op::keys].extents;
    const auto newest = [&](size_t rows, size_t angles, bool interleaves) {
      return newest_row<T>{head_rows<const T>::of(task.in[rows]), interleaves,
                           task.in[angles].extents[0] > 1 ? kept[3] : 0};
    };
    const int64_t heads = task.in[op::query].extents[1];
    const auto team = static_cast<int>(std::bit_ceil(static_cast<unsigned>(kept[3] / widest_packet<T>)));
    const int64_t splits =
        lesser(divide_up(kept[2], block_threads / team * keys_ahead),
               lesser(greater(3 * device_.multiprocessors() / queries_, 1), part_room<T> / (kept[3] + 2)));
    job_ = {{newest(op::query, op::query_angles, how.interleaves_query),
             newest(op::key, op::key_angles, how.interleaves_key),
             {head_rows<const T>::of(task.in[op::value])}},
            {head_rows<T>::of(task.out[0]), head_rows<T>::of(task.out[1])},
            static_cast<int>(heads),
            static_cast<int>(heads / kept[1]),
            static_cast<int>(kept[3]),
            team,
            static_cast<int>(splits),
            kept[2],
            static_cast<float>(std::isnan(how.scale) ? 1 / std::sqrt(static_cast<double>(kept[3])) : how.scale),
            task.out[2].rank() > 0,
            device_.faults().in_this_call,
            static_cast<unsigned*>(finished_.data)};
    device_.clear(finished_.data, finished_.bytes);
    if (splits > 1) workspace_bytes = static_cast<size_t>(queries_ * splits * (kept[3] + 2)) * sizeof(float);
    prefer_shared_memory(attend_newest<T>);
  }

  void run(const buffers& data) override {
    job_.fresh[0].rows.data = data.input<T>(op::query);
    job_.fresh[0].angles = data.input<float>(op::query_angles);
    job_.fresh[1].rows.data = data.input<T>(op::key);
    job_.fresh[1].angles = data.input<float>(op::key_angles);
    job_.fresh[2].rows.data = data.input<T>(op::value);
    job_.new_length = data.input<int64_t>(op::new_length);
    for (size_t part = 0; part < 2; ++part) job_.kept[part].data = data.output<T>(part);
    job_.length = data.output<int64_t>(2);
    job_.y = data.output<T>(3);
    job_.parts = static_cast<float*>(data.workspace);
    launch(attend_newest<T>, {queries_ * job_.splits}, device_.stream(), job_);
  }

 private:
  device_context& device_;
  int64_t queries_;
  block finished_;
  newest_job<T> job_{};
};

}  // namespace gpu

template <class T>
struct kernel<op::attend_newest<T>, backend::cudnn_t> {
  static void arrange(span<geometry> in, span<geometry> /*out*/) {
    using op = op::newest_attention;
    for (const size_t fresh : {op::key, op::value, op::query}) keep_features_together(in[fresh]);
  }

  static launcher_ptr prepare(const op::attend_newest<T>& op, const problem& task) {
    return new gpu::newest_attention<T>(op, task);
  }
};

}  // namespace tenon::detail
