#pragma once

// What is the same from 4 to 6.

#include "recorder.h"

struct cudnnContext {};
struct cudnnTensorStruct : stand_in::descriptor {};
struct cudnnFilterStruct : stand_in::descriptor {};
struct cudnnConvolutionStruct : stand_in::descriptor {};
struct cudnnPoolingStruct : stand_in::descriptor {};
struct cudnnActivationStruct : stand_in::descriptor {};
struct cudnnLRNStruct : stand_in::descriptor {};
using cudnnHandle_t = cudnnContext*;
using cudnnTensorDescriptor_t = cudnnTensorStruct*;
using cudnnFilterDescriptor_t = cudnnFilterStruct*;
using cudnnConvolutionDescriptor_t = cudnnConvolutionStruct*;
using cudnnPoolingDescriptor_t = cudnnPoolingStruct*;
using cudnnActivationDescriptor_t = cudnnActivationStruct*;
using cudnnLRNDescriptor_t = cudnnLRNStruct*;

// Only the enumerators that Tenon names are declared.
enum cudnnConvolutionMode_t { CUDNN_CONVOLUTION, CUDNN_CROSS_CORRELATION };
enum cudnnNanPropagation_t { CUDNN_NOT_PROPAGATE_NAN, CUDNN_PROPAGATE_NAN };
enum cudnnDataType_t : int {};
enum cudnnTensorFormat_t : int {};
enum cudnnPoolingMode_t : int {};
enum cudnnActivationMode_t : int {};
enum cudnnConvolutionFwdAlgo_t : int {};
enum cudnnConvolutionBwdDataAlgo_t : int {};
enum cudnnConvolutionBwdFilterAlgo_t : int {};
enum cudnnConvolutionFwdPreference_t : int {};
enum cudnnConvolutionBwdDataPreference_t : int {};
enum cudnnConvolutionBwdFilterPreference_t : int {};
struct cudnnConvolutionFwdAlgoPerf_t;
struct cudnnConvolutionBwdDataAlgoPerf_t;
struct cudnnConvolutionBwdFilterAlgoPerf_t;

inline std::size_t cudnnGetVersion() {
  return stand_in::library_version != 0 ? stand_in::library_version : CUDNN_VERSION;
}
inline const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM" : "another status";
}

inline cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* made) {
  return stand_in::create(__func__, made);
}
inline cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t target) { return stand_in::destroy(target); }
inline cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* made) {
  return stand_in::create(__func__, made);
}
inline cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t target) { return stand_in::destroy(target); }
inline cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* made) {
  return stand_in::create(__func__, made);
}
inline cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t target) {
  return stand_in::destroy(target);
}
inline cudnnStatus_t cudnnCreatePoolingDescriptor(cudnnPoolingDescriptor_t* made) {
  return stand_in::create(__func__, made);
}
inline cudnnStatus_t cudnnDestroyPoolingDescriptor(cudnnPoolingDescriptor_t target) {
  return stand_in::destroy(target);
}
inline cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* made) {
  return stand_in::create(__func__, made);
}
inline cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t target) {
  return stand_in::destroy(target);
}
inline cudnnStatus_t cudnnCreateLRNDescriptor(cudnnLRNDescriptor_t* made) { return stand_in::create(__func__, made); }
inline cudnnStatus_t cudnnDestroyLRNDescriptor(cudnnLRNDescriptor_t target) { return stand_in::destroy(target); }

inline cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t target, cudnnDataType_t type, int rank,
                                                const int* extents, const int* strides) {
  return fill(__func__, target, type, stand_in::numbers{rank, extents}, stand_in::numbers{rank, strides});
}
inline cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t target, int rank, const int* padding,
                                                     const int* stride, const int* dilation,
                                                     cudnnConvolutionMode_t mode, cudnnDataType_t compute) {
  return fill(__func__, target, stand_in::numbers{rank, padding}, stand_in::numbers{rank, stride},
              stand_in::numbers{rank, dilation}, mode, compute);
}
inline cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t target, cudnnActivationMode_t mode,
                                                  cudnnNanPropagation_t nan, double ceiling) {
  return fill(__func__, target, mode, nan, ceiling);
}
inline cudnnStatus_t cudnnSetLRNDescriptor(cudnnLRNDescriptor_t target, unsigned size, double alpha, double beta,
                                           double k) {
  return fill(__func__, target, size, alpha, beta, k);
}

inline cudnnStatus_t cudnnGetConvolutionForwardAlgorithm(cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t /*x*/,
                                                         cudnnFilterDescriptor_t /*w*/,
                                                         cudnnConvolutionDescriptor_t /*conv*/,
                                                         cudnnTensorDescriptor_t /*y*/,
                                                         cudnnConvolutionFwdPreference_t preference, std::size_t limit,
                                                         cudnnConvolutionFwdAlgo_t* found) {
  return stand_in::suggest(__func__, preference, limit, found);
}
inline cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t /*x*/,
                                                             cudnnFilterDescriptor_t /*w*/,
                                                             cudnnConvolutionDescriptor_t /*conv*/,
                                                             cudnnTensorDescriptor_t /*y*/,
                                                             cudnnConvolutionFwdAlgo_t algorithm, std::size_t* bytes) {
  return stand_in::workspace(algorithm, bytes);
}
inline cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm(cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t /*w*/,
                                                              cudnnTensorDescriptor_t /*dy*/,
                                                              cudnnConvolutionDescriptor_t /*conv*/,
                                                              cudnnTensorDescriptor_t /*dx*/,
                                                              cudnnConvolutionBwdDataPreference_t preference,
                                                              std::size_t limit, cudnnConvolutionBwdDataAlgo_t* found) {
  return stand_in::suggest(__func__, preference, limit, found);
}
inline cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t /*w*/, cudnnTensorDescriptor_t /*dy*/,
    cudnnConvolutionDescriptor_t /*conv*/, cudnnTensorDescriptor_t /*dx*/, cudnnConvolutionBwdDataAlgo_t algorithm,
    std::size_t* bytes) {
  return stand_in::workspace(algorithm, bytes);
}
inline cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t /*x*/, cudnnTensorDescriptor_t /*dy*/,
    cudnnConvolutionDescriptor_t /*conv*/, cudnnFilterDescriptor_t /*dw*/,
    cudnnConvolutionBwdFilterPreference_t preference, std::size_t limit, cudnnConvolutionBwdFilterAlgo_t* found) {
  return stand_in::suggest(__func__, preference, limit, found);
}
inline cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t /*x*/, cudnnTensorDescriptor_t /*dy*/,
    cudnnConvolutionDescriptor_t /*conv*/, cudnnFilterDescriptor_t /*dw*/, cudnnConvolutionBwdFilterAlgo_t algorithm,
    std::size_t* bytes) {
  return stand_in::workspace(algorithm, bytes);
}

inline cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t /*handle*/, const void* alpha,
                                             cudnnTensorDescriptor_t x_layout, const void* x,
                                             cudnnFilterDescriptor_t w_layout, const void* w,
                                             cudnnConvolutionDescriptor_t conv, cudnnConvolutionFwdAlgo_t algorithm,
                                             void* /*workspace*/, std::size_t bytes, const void* beta,
                                             cudnnTensorDescriptor_t y_layout, void* y) {
  return record(__func__, stand_in::scalar{alpha}, x_layout, x, w_layout, w, conv, algorithm, bytes,
                stand_in::scalar{beta}, y_layout, y);
}
