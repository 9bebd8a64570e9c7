#pragma once

// The recurrent calls of 5 and 6. An array of descriptors, one for each step, is logged as its last.

inline cudnnStatus_t cudnnCreateDropoutDescriptor(cudnnDropoutDescriptor_t* made) {
  return stand_in::create(__func__, made);
}
inline cudnnStatus_t cudnnDestroyDropoutDescriptor(cudnnDropoutDescriptor_t target) {
  return stand_in::destroy(target);
}
inline cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t target, cudnnHandle_t /*handle*/,
                                               float probability, void* /*states*/, std::size_t bytes,
                                               unsigned long long /*seed*/) {
  return fill(__func__, target, probability, bytes);
}

inline cudnnStatus_t cudnnGetRNNParamsSize(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t /*rnn*/,
                                           cudnnTensorDescriptor_t x, std::size_t* bytes, cudnnDataType_t type) {
  *bytes = 400;
  return record(__func__, x, type);
}
inline cudnnStatus_t cudnnGetRNNWorkspaceSize(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t /*rnn*/, int steps,
                                              const cudnnTensorDescriptor_t* x, std::size_t* bytes) {
  *bytes = 500;
  return record(__func__, steps, x[steps - 1]);
}
inline cudnnStatus_t cudnnGetRNNTrainingReserveSize(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t /*rnn*/, int steps,
                                                    const cudnnTensorDescriptor_t* x, std::size_t* bytes) {
  *bytes = 600;
  return record(__func__, steps, x[steps - 1]);
}

// A matrix lies at 100 * direction + 10 * number, and its bias one byte on.
inline cudnnStatus_t cudnnGetRNNLinLayerMatrixParams(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t /*rnn*/,
                                                     int direction, cudnnTensorDescriptor_t x,
                                                     cudnnFilterDescriptor_t w_layout, const void* w, int number,
                                                     cudnnFilterDescriptor_t /*found_layout*/, void** found) {
  *found = static_cast<char*>(const_cast<void*>(w)) + (100 * direction + 10 * number);
  return record(__func__, x, w_layout);
}
inline cudnnStatus_t cudnnGetRNNLinLayerBiasParams(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t /*rnn*/,
                                                   int direction, cudnnTensorDescriptor_t x,
                                                   cudnnFilterDescriptor_t w_layout, const void* w, int number,
                                                   cudnnFilterDescriptor_t /*found_layout*/, void** found) {
  *found = static_cast<char*>(const_cast<void*>(w)) + (100 * direction + 10 * number + 1);
  return record(__func__, x, w_layout);
}

inline cudnnStatus_t cudnnRNNForwardInference(
    cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t /*rnn*/, int steps, const cudnnTensorDescriptor_t* x_layouts,
    const void* x, cudnnTensorDescriptor_t h_layout, const void* h0, cudnnTensorDescriptor_t /*c0_layout*/,
    const void* c0, cudnnFilterDescriptor_t w_layout, const void* w, const cudnnTensorDescriptor_t* y_layouts, void* y,
    cudnnTensorDescriptor_t /*h_layout*/, void* h, cudnnTensorDescriptor_t /*c_layout*/, void* c, void* work,
    std::size_t work_bytes) {
  return record(__func__, steps, x_layouts[steps - 1], x, h_layout, h0, c0, w_layout, w, y_layouts[steps - 1], y, h, c,
                work, work_bytes);
}
inline cudnnStatus_t cudnnRNNForwardTraining(
    cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t /*rnn*/, int steps, const cudnnTensorDescriptor_t* /*x_layouts*/,
    const void* x, cudnnTensorDescriptor_t /*h0_layout*/, const void* h0, cudnnTensorDescriptor_t /*c0_layout*/,
    const void* c0, cudnnFilterDescriptor_t /*w_layout*/, const void* w, const cudnnTensorDescriptor_t* /*y_layouts*/,
    void* y, cudnnTensorDescriptor_t /*h_layout*/, void* h, cudnnTensorDescriptor_t /*c_layout*/, void* c, void* work,
    std::size_t work_bytes, void* reserve, std::size_t reserve_bytes) {
  return stand_in::record(__func__, steps, x, h0, c0, w, y, h, c, work, work_bytes, reserve, reserve_bytes);
}
inline cudnnStatus_t cudnnRNNBackwardData(
    cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t /*rnn*/, int steps, const cudnnTensorDescriptor_t* /*y_layouts*/,
    const void* y, const cudnnTensorDescriptor_t* dy_layouts, const void* dy, cudnnTensorDescriptor_t /*dh_layout*/,
    const void* dh, cudnnTensorDescriptor_t /*dc_layout*/, const void* dc, cudnnFilterDescriptor_t /*w_layout*/,
    const void* w, cudnnTensorDescriptor_t /*h0_layout*/, const void* h0, cudnnTensorDescriptor_t /*c0_layout*/,
    const void* c0, const cudnnTensorDescriptor_t* dx_layouts, void* dx, cudnnTensorDescriptor_t /*dh0_layout*/,
    void* dh0, cudnnTensorDescriptor_t /*dc0_layout*/, void* dc0, void* work, std::size_t work_bytes, void* reserve,
    std::size_t reserve_bytes) {
  return record(__func__, y, dy_layouts[steps - 1], dy, dh, dc, w, h0, c0, dx_layouts[steps - 1], dx, dh0, dc0, work,
                work_bytes, reserve, reserve_bytes);
}
inline cudnnStatus_t cudnnRNNBackwardWeights(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t /*rnn*/, int steps,
                                             const cudnnTensorDescriptor_t* /*x_layouts*/, const void* x,
                                             cudnnTensorDescriptor_t /*h0_layout*/, const void* h0,
                                             const cudnnTensorDescriptor_t* /*y_layouts*/, const void* y,
                                             const void* work, std::size_t work_bytes,
                                             cudnnFilterDescriptor_t /*dw_layout*/, void* dw, const void* reserve,
                                             std::size_t reserve_bytes) {
  return stand_in::record(__func__, steps, x, h0, y, work, work_bytes, dw, reserve, reserve_bytes);
}
