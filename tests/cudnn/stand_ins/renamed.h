#pragma once

// The calls that have a suffix in version 4 and none later. The including header defines V3 and V4 to name them.

inline cudnnStatus_t V4(cudnnSetFilterNdDescriptor)(cudnnFilterDescriptor_t target, cudnnDataType_t type,
                                                    cudnnTensorFormat_t format, int rank, const int* extents) {
  return fill(__func__, target, type, format, stand_in::numbers{rank, extents});
}
inline cudnnStatus_t V4(cudnnSetPoolingNdDescriptor)(cudnnPoolingDescriptor_t target, cudnnPoolingMode_t mode,
                                                     cudnnNanPropagation_t nan, int rank, const int* window,
                                                     const int* padding, const int* stride) {
  return fill(__func__, target, mode, nan, stand_in::numbers{rank, window}, stand_in::numbers{rank, padding},
              stand_in::numbers{rank, stride});
}
inline cudnnStatus_t V4(cudnnActivationForward)(cudnnHandle_t /*handle*/, cudnnActivationDescriptor_t activation,
                                                const void* /*alpha*/, cudnnTensorDescriptor_t /*x_layout*/,
                                                const void* x, const void* /*beta*/,
                                                cudnnTensorDescriptor_t /*y_layout*/, void* y) {
  return record(__func__, activation, x, y);
}
inline cudnnStatus_t V4(cudnnActivationBackward)(cudnnHandle_t /*handle*/, cudnnActivationDescriptor_t activation,
                                                 const void* /*alpha*/, cudnnTensorDescriptor_t /*y_layout*/,
                                                 const void* y, cudnnTensorDescriptor_t /*dy_layout*/, const void* dy,
                                                 cudnnTensorDescriptor_t /*x_layout*/, const void* x,
                                                 const void* /*beta*/, cudnnTensorDescriptor_t /*dx_layout*/,
                                                 void* dx) {
  return record(__func__, activation, y, dy, x, dx);
}
inline cudnnStatus_t V3(cudnnAddTensor)(cudnnHandle_t /*handle*/, const void* /*alpha*/,
                                        cudnnTensorDescriptor_t x_layout, const void* x, const void* /*beta*/,
                                        cudnnTensorDescriptor_t /*y_layout*/, void* y) {
  return record(__func__, x_layout, x, y);
}
inline cudnnStatus_t V3(cudnnConvolutionBackwardData)(cudnnHandle_t /*handle*/, const void* alpha,
                                                      cudnnFilterDescriptor_t w_layout, const void* w,
                                                      cudnnTensorDescriptor_t dy_layout, const void* dy,
                                                      cudnnConvolutionDescriptor_t conv,
                                                      cudnnConvolutionBwdDataAlgo_t algorithm, void* /*workspace*/,
                                                      std::size_t bytes, const void* beta,
                                                      cudnnTensorDescriptor_t dx_layout, void* dx) {
  return record(__func__, stand_in::scalar{alpha}, w_layout, w, dy_layout, dy, conv, algorithm, bytes,
                stand_in::scalar{beta}, dx_layout, dx);
}
inline cudnnStatus_t V3(cudnnConvolutionBackwardFilter)(cudnnHandle_t /*handle*/, const void* alpha,
                                                        cudnnTensorDescriptor_t x_layout, const void* x,
                                                        cudnnTensorDescriptor_t dy_layout, const void* dy,
                                                        cudnnConvolutionDescriptor_t conv,
                                                        cudnnConvolutionBwdFilterAlgo_t algorithm, void* /*workspace*/,
                                                        std::size_t bytes, const void* beta,
                                                        cudnnFilterDescriptor_t dw_layout, void* dw) {
  return record(__func__, stand_in::scalar{alpha}, x_layout, x, dy_layout, dy, conv, algorithm, bytes,
                stand_in::scalar{beta}, dw_layout, dw);
}
