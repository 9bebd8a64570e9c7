#pragma once

#define CUDNN_MAJOR 6
#define CUDNN_MINOR 0
#define CUDNN_PATCHLEVEL 21
#define CUDNN_VERSION 6021

#include "../since_5.h"

enum libraryPropertyType { MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL };
enum cudnnRNNAlgo_t : int {};

inline cudnnStatus_t cudnnGetProperty(libraryPropertyType property, int* found) {
  const int number = static_cast<int>(cudnnGetVersion());
  *found = property == MAJOR_VERSION ? number / 1000 : property == MINOR_VERSION ? number / 100 % 10 : number % 100;
  return CUDNN_STATUS_SUCCESS;
}
inline cudnnStatus_t cudnnSetTensorNdDescriptorEx(cudnnTensorDescriptor_t target, cudnnTensorFormat_t format,
                                                  cudnnDataType_t type, int rank, const int* extents) {
  return fill(__func__, target, format, type, stand_in::numbers{rank, extents});
}
inline cudnnStatus_t cudnnSetRNNDescriptor_v6(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t target, int hidden,
                                              int layers, cudnnDropoutDescriptor_t dropout, cudnnRNNInputMode_t input,
                                              cudnnDirectionMode_t direction, cudnnRNNMode_t cell,
                                              cudnnRNNAlgo_t algorithm, cudnnDataType_t type) {
  return fill(__func__, target, hidden, layers, dropout, input, direction, cell, algorithm, type);
}
inline cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t /*handle*/, const void* alpha, cudnnTensorDescriptor_t /*x_layout*/, const void* x,
    cudnnFilterDescriptor_t /*w_layout*/, const void* w, cudnnConvolutionDescriptor_t /*conv*/,
    cudnnConvolutionFwdAlgo_t algorithm, void* /*workspace*/, std::size_t /*bytes*/, const void* z_factor,
    cudnnTensorDescriptor_t /*z_layout*/, const void* z, cudnnTensorDescriptor_t bias_layout, const void* bias,
    cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t /*y_layout*/, void* y) {
  return record(__func__, stand_in::scalar{alpha}, x, w, algorithm, stand_in::scalar{z_factor}, z, bias_layout, bias,
                activation, y);
}

struct cudnnPersistentRNNPlan : stand_in::descriptor {};
inline cudnnStatus_t cudnnCreatePersistentRNNPlan(cudnnRNNDescriptor_t rnn, int batch, cudnnDataType_t type,
                                                  cudnnPersistentRNNPlan** made) {
  stand_in::create(__func__, made);
  return fill(__func__, *made, rnn, batch, type);
}
inline cudnnStatus_t cudnnSetPersistentRNNPlan(cudnnRNNDescriptor_t /*rnn*/, cudnnPersistentRNNPlan* plan) {
  return record(__func__, plan);
}
inline cudnnStatus_t cudnnDestroyPersistentRNNPlan(cudnnPersistentRNNPlan* plan) { return stand_in::destroy(plan); }
