#pragma once

#include "parameter_list.hpp"

namespace tenon {
namespace nn::init {

enum class fan { in, out };

struct kaiming_options {
  /// The negative slope of the ReLU that follows.
  double a = 0;
  fan mode = fan::in;
};

}  // namespace nn::init

namespace detail {

/// An embedding's: normal, but for the padding row, which is zero.
void initialise_rows(const nn::parameter_ref& target, int64_t padding_row);

}  // namespace detail

/// PyTorch's initialisers, with its defaults. Each takes a parameter, or an item of `parameters(module)`.
namespace nn::init {

void constant(const parameter_ref& target, double number);
void zeros(const parameter_ref& target);
void ones(const parameter_ref& target);

void uniform(const parameter_ref& target, double low = 0, double high = 1);
void normal(const parameter_ref& target, double mean = 0, double deviation = 1);

/// Normal, drawn again until it lies in [low, high]. That range must hold a thousandth of the distribution.
void trunc_normal(const parameter_ref& target, double mean = 0, double deviation = 1, double low = -2, double high = 2);

void xavier_uniform(const parameter_ref& target, double gain = 1);
void xavier_normal(const parameter_ref& target, double gain = 1);
void kaiming_uniform(const parameter_ref& target, const kaiming_options& options = {});
void kaiming_normal(const parameter_ref& target, const kaiming_options& options = {});

/// As a matrix of its first axis by all the others, its rows are orthonormal, or if they are too many its columns. Then
/// times the gain.
void orthogonal(const parameter_ref& target, double gain = 1);

/// The identity: of a matrix, or of a convolution, whose middle tap passes each channel on. PyTorch calls the second
/// dirac.
void eye(const parameter_ref& target);

}  // namespace nn::init
}  // namespace tenon
