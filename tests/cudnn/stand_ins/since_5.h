#pragma once

#include "since_4.h"

#define V3(name) name
#define V4(name) name
#include "renamed.h"

struct cudnnRNNStruct : stand_in::descriptor {};
struct cudnnDropoutStruct : stand_in::descriptor {};
using cudnnRNNDescriptor_t = cudnnRNNStruct*;
using cudnnDropoutDescriptor_t = cudnnDropoutStruct*;
enum cudnnRNNInputMode_t : int {};
enum cudnnDirectionMode_t : int {};
enum cudnnRNNMode_t : int {};

inline cudnnStatus_t cudnnCreateRNNDescriptor(cudnnRNNDescriptor_t* made) { return stand_in::create(__func__, made); }
inline cudnnStatus_t cudnnDestroyRNNDescriptor(cudnnRNNDescriptor_t target) { return stand_in::destroy(target); }
inline cudnnStatus_t cudnnSetRNNDescriptor(cudnnRNNDescriptor_t target, int hidden, int layers,
                                           cudnnDropoutDescriptor_t dropout, cudnnRNNInputMode_t input,
                                           cudnnDirectionMode_t direction, cudnnRNNMode_t cell, cudnnDataType_t type) {
  return fill(__func__, target, hidden, layers, dropout, input, direction, cell, type);
}

#include "recurrent.h"
