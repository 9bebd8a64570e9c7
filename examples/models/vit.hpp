#pragma once

// The Vision Transformer of Dosovitskiy and others, with the parameter names of the transformers library's files.

#include <tenon.hpp>

namespace models {

using namespace tenon;

template <std::int64_t Width>
using vit_norm = nn::layer_norm<Width, nn::eps<1e-12>>;

template <std::int64_t In, std::int64_t Out>
struct vit_dense {
  TENON_MODULE(vit_dense, (nn::linear<In, Out>, dense));

  auto operator()(auto x) const { return dense(x); }
};

template <std::int64_t Width, std::int64_t Heads>
struct vit_heads {
  TENON_MODULE(vit_heads, (nn::linear<Width, Width>, query), (nn::linear<Width, Width>, key),
               (nn::linear<Width, Width>, value));

  auto operator()(auto x) const {
    return join_heads(scaled_dot_product_attention(split_heads<Heads>(query(x)), split_heads<Heads>(key(x)),
                                                   split_heads<Heads>(value(x))));
  }
};

template <std::int64_t Width, std::int64_t Heads>
struct vit_attention {
  TENON_MODULE(vit_attention, (vit_heads<Width, Heads>, attention), (vit_dense<Width, Width>, output));

  auto operator()(auto x) const { return output(attention(x)); }
};

template <std::int64_t Width, std::int64_t Heads>
struct vit_block {
  TENON_MODULE(vit_block, (vit_norm<Width>, layernorm_before), (vit_attention<Width, Heads>, attention),
               (vit_norm<Width>, layernorm_after), (vit_dense<Width, 4 * Width>, intermediate),
               (vit_dense<4 * Width, Width>, output));

  auto operator()(auto x) const {
    value attended = x + attention(layernorm_before(x));
    return attended + output(gelu(intermediate(layernorm_after(attended))));
  }
};

template <std::size_t Layers, std::int64_t Width, std::int64_t Heads>
struct vit_encoder {
  TENON_MODULE(vit_encoder, (std::array<vit_block<Width, Heads>, Layers>, layer));

  auto operator()(auto tokens) const {
    value x = tokens;
    for (const auto& block : layer) x = block(x);
    return x;
  }
};

/// Images [N, 3, H, W] -> [N, patches, Width].
template <std::int64_t Width, int Patch>
struct vit_patches {
  TENON_MODULE(vit_patches, (nn::conv2d<3, Width, Patch, stride<Patch>>, projection));

  auto operator()(auto images) const { return transpose(flatten<2>(projection(images))); }
};

/// Puts the class token before the patches, and adds the positions.
template <std::int64_t Width, int Patch, std::int64_t Side>
struct vit_embeddings {
  TENON_MODULE(vit_embeddings, (nn::parameter<shape<1, 1, Width>>, cls_token),
               (nn::parameter<shape<1, 1 + (Side / Patch) * (Side / Patch), Width>>, position_embeddings),
               (vit_patches<Width, Patch>, patch_embeddings));

  auto operator()(auto images) const {
    using element = typename decltype(images)::value_type;
    return concat<1>(expand<0>(cast<element>(cls_token), images), patch_embeddings(images)) +
           cast<element>(position_embeddings);
  }
};

/// Images [N, 3, Side, Side] -> the class token's features, [N, Width].
template <std::size_t Layers, std::int64_t Width, std::int64_t Heads, int Patch, std::int64_t Side>
struct vit_features {
  TENON_MODULE(vit_features, (vit_embeddings<Width, Patch, Side>, embeddings),
               (vit_encoder<Layers, Width, Heads>, encoder), (vit_norm<Width>, layernorm));

  auto operator()(auto images) const { return layernorm(squeeze<1>(slice<1, 0, 1>(encoder(embeddings(images))))); }
};

/// Images [N, 3, Side, Side] -> logits [N, Classes], without dropout. Its defaults are those of ViT-B/16.
template <std::int64_t Classes = 1000, std::size_t Layers = 12, std::int64_t Width = 768, std::int64_t Heads = 12,
          int Patch = 16, std::int64_t Side = 224>
struct vit_classifier {
  TENON_MODULE(vit_classifier, (vit_features<Layers, Width, Heads, Patch, Side>, vit),
               (nn::linear<Width, Classes>, classifier));

  auto operator()(auto images) const { return classifier(vit(images)); }
};

}  // namespace models
