// Every unit already has what this header declares.
