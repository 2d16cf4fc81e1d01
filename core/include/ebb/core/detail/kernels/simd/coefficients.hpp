#pragma once

// Written by tools/fit_coefficients.py: edit that, not this.

#include <array>

// clang-format off
namespace ebb::detail::EBB_SET::simd {

/// exp(r) = 1 + r + r^2 P(r) for |r| <= ln 2 / 2.
template <class T>
inline constexpr auto exp_terms = nullptr;
template <>  // Relative error 1.3e-08.
inline constexpr std::array exp_terms<float>{
    4.99999982e-01, 1.66665435e-01, 4.16671990e-02, 8.36653594e-03, 1.38827503e-03};
template <>  // Relative error 1.8e-17.
inline constexpr std::array exp_terms<double>{
    5.0000000000000056e-01, 1.6666666666666588e-01, 4.1666666666576466e-02, 8.3333333333890768e-03,
    1.3888888931669228e-03, 1.9841269720962860e-04, 2.4801505140018287e-05, 2.7557404984774673e-06,
    2.7626093758495865e-07, 2.5054837364739821e-08};

/// log(1 + f) = f + f^2 P(f) for 1 + f within a factor sqrt 2 of 1.
template <class T>
inline constexpr auto log_terms = nullptr;
template <>  // Relative error 3.0e-08.
inline constexpr std::array log_terms<float>{
    -4.99999916e-01, 3.33339509e-01, -2.50017576e-01, 1.99620400e-01, -1.65704208e-01, 1.49182809e-01, -1.43084394e-01,
    8.73512693e-02};

/// atanh(x) = x + x^3 P(x^2) for |x| <= 0.172.
template <class T>
inline constexpr auto atanh_terms = nullptr;
template <>  // Relative error 1.2e-18.
inline constexpr std::array atanh_terms<double>{
    3.3333333333333670e-01, 1.9999999999707607e-01, 1.4285714371142888e-01, 1.1111099290989128e-01,
    9.0917819800372890e-02, 7.6570287317641025e-02, 7.3979529947334491e-02};

/// sin(x) = x + x^3 P(x^2) for |x| <= 0.9.
template <class T>
inline constexpr auto sin_terms = nullptr;
template <>  // Relative error 1.1e-08.
inline constexpr std::array sin_terms<float>{
    -1.66666392e-01, 8.33130925e-03, -1.94134869e-04};
template <>  // Relative error 2.5e-17.
inline constexpr std::array sin_terms<double>{
    -1.6666666666666480e-01, 8.3333333332892834e-03, -1.9841269806418699e-04, 2.7557306516755702e-06,
    -2.5049761378576445e-08, 1.5845338675240947e-10};

/// cos(x) = 1 + x^2 P(x^2) for |x| <= 0.9.
template <class T>
inline constexpr auto cos_terms = nullptr;
template <>  // Relative error 2.6e-10.
inline constexpr std::array cos_terms<float>{
    -4.99999991e-01, 4.16665597e-02, -1.38850435e-03, 2.42507237e-05};
template <>  // Relative error 3.6e-19.
inline constexpr std::array cos_terms<double>{
    -4.9999999999999994e-01, 4.1666666666665624e-02, -1.3888888888781367e-03, 2.4801587248689108e-05,
    -2.7557305242400233e-07, 2.0874718443538928e-09, -1.1316137774878101e-11};

/// asin(x) = x + x^3 P(x^2) for |x| <= 0.5.
template <class T>
inline constexpr auto asin_terms = nullptr;
template <>  // Relative error 4.8e-09.
inline constexpr std::array asin_terms<float>{
    1.66667526e-01, 7.49529633e-02, 4.54704328e-02, 2.41795094e-02, 4.21660365e-02};
template <>  // Relative error 1.5e-17.
inline constexpr std::array asin_terms<double>{
    1.6666666666665408e-01, 7.5000000003371772e-02, 4.4642856828229396e-02, 3.0381959140314364e-02,
    2.2371757981834186e-02, 1.7359705651345286e-02, 1.3885228044801577e-02, 1.2169251816256697e-02,
    6.5278371583183141e-03, 1.9528549895071617e-02, -1.6224560538271201e-02, 3.1912390740915945e-02};

/// atan(x) = x + x^3 P(x^2) for |x| <= 1.
template <class T>
inline constexpr auto atan_terms = nullptr;
template <>  // Relative error 1.7e-08.
inline constexpr std::array atan_terms<float>{
    -3.33331529e-01, 1.99937761e-01, -1.42110846e-01, 1.06661278e-01, -7.55248772e-02, 4.32151672e-02, -1.63699863e-02,
    2.92120905e-03};
template <>  // Relative error 4.6e-18.
inline constexpr std::array atan_terms<double>{
    -3.3333333333333071e-01, 1.9999999999951493e-01, -1.4285714282576706e-01, 1.1111111007067560e-01,
    -9.0909070036501574e-02, 7.6922798463390646e-02, -6.6664041111441058e-02, 5.8805281147684102e-02,
    -5.2535198231604699e-02, 4.7223263439188173e-02, -4.2191893556221542e-02, 3.6642115232390714e-02,
    -2.9904171560945731e-02, 2.1985225704470101e-02, -1.3900900036547032e-02, 7.1967367042692718e-03,
    -2.8850351522659210e-03, 8.3136187304070860e-04, -1.5216928767683788e-04, 1.3225895126207548e-05};

/// erf(x) = x + x P(x^2) for |x| <= 1.
template <class T>
inline constexpr auto erf_terms = nullptr;
template <>  // Relative error 1.2e-09.
inline constexpr std::array erf_terms<float>{
    1.28379166e-01, -3.76126258e-01, 1.12835851e-01, -2.68538121e-02, 5.18832874e-03, -8.01020979e-04, 7.85393577e-05};
template <>  // Relative error 7.3e-18.
inline constexpr std::array erf_terms<double>{
    1.2837916709551256e-01, -3.7612638903183521e-01, 1.1283791670944181e-01, -2.6866170643110934e-02,
    5.2239776061145816e-03, -8.5483259291486296e-04, 1.2055293572474245e-04, -1.4924712225731479e-05,
    1.6447130722406402e-06, -1.6206307866472309e-07, 1.3710957210607733e-08, -7.7794290037453342e-10};

/// (1 + 2 x) exp(x^2) erfc(x) = 1 + P((x - 3) / (x + 3)) for 0 <= x <= 28.
template <class T>
inline constexpr auto erfc_terms = nullptr;
template <>  // Relative error 1.9e-08.
inline constexpr std::array erfc_terms<float>{
    2.53008078e-01, -1.35620933e-01, -4.75638081e-02, 1.29640670e-01, -1.19255620e-01, 6.83431071e-02, -2.38447191e-02,
    2.41012535e-03, 2.01144261e-03, -5.90441352e-04, -1.72826356e-04};
template <>  // Relative error 5.3e-18.
inline constexpr std::array erfc_terms<double>{
    2.5300805826972966e-01, -1.3562110612458103e-01, -4.7562294353452314e-02, 1.2964515870274337e-01,
    -1.1927366341520926e-01, 6.8308027344621089e-02, -2.3770514921052418e-02, 2.5293918048718165e-03,
    1.8886903880705689e-03, -7.7983216253642914e-04, -1.0515999390067468e-04, 1.2509869103924791e-04,
    4.9502580055883955e-06, -2.0097985500381619e-05, -7.3334095168374515e-07, 3.4657649357847120e-06,
    3.5917932020399644e-07, -6.0543310249475096e-07, -1.4241681590001138e-07, 8.9945910725632249e-08,
    4.0049823303364226e-08, -6.0794811152521928e-09, -6.1654377178539026e-09, -9.3079121421253252e-10};

/// lgamma(2 + t) = t (t + 1) P(t) for |t| <= 1.
template <class T>
inline constexpr auto lgamma_terms = nullptr;
template <>  // Relative error 5.4e-09.
inline constexpr std::array lgamma_terms<float>{
    4.22784336e-01, -1.00317273e-01, 3.29649466e-02, -1.23849774e-02, 4.99948507e-03, -2.10204968e-03, 9.10485335e-04,
    -4.25597614e-04, 1.95841469e-04, -5.23939059e-05, 2.02112680e-05, -3.87432889e-05, 1.93216031e-05};
template <>  // Relative error 7.3e-18.
inline constexpr std::array lgamma_terms<double>{
    4.2278433509846713e-01, -1.0031730167435390e-01, 3.2965000621156981e-02, -1.2384192193374440e-02,
    4.9986411646229332e-03, -2.1081308338259607e-03, 9.1537692413181445e-04, -4.0570739999352295e-04,
    1.8255261432604156e-04, -8.3095099415887946e-05, 3.8169083920357771e-05, -1.7661858672556198e-05,
    8.2212022807928575e-06, -3.8465015349660938e-06, 1.8114852501430918e-06, -8.5551615402649778e-07,
    3.9570411371519875e-07, -1.8606679549625561e-07, 1.0446586630032713e-07, -5.2123089653029310e-08,
    5.6673336183023066e-09, -7.1125995004506228e-10, 1.6340118161575559e-08, -8.9950374747850162e-09,
    -4.3633381671386175e-09, 2.4838927275616665e-09, 1.5825029241673254e-09, -8.2116499579900767e-10};

/// lgamma(x) = (x - 1/2) log x - x + log(2 pi) / 2 + P(1 / x^2) / x for x >= 8.
template <class T>
inline constexpr auto stirling_terms = nullptr;
template <>  // Relative error 8.0e-11.
inline constexpr std::array stirling_terms<float>{
    8.33332398e-02, -2.75988216e-03};
template <>  // Relative error 9.7e-20.
inline constexpr std::array stirling_terms<double>{
    8.3333333333332454e-02, -2.7777777768048461e-03, 7.9365041881066347e-04, -5.9516987261212860e-04,
    8.3532137386384297e-04, -1.6090481248820197e-03};

}  // namespace ebb::detail::EBB_SET::simd
// clang-format on
