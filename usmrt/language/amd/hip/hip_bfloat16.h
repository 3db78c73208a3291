// hiprtc has this header built in.
