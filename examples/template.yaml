AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: A state machine that searches through twinrank

Metadata:
  cfn-lint: {config: {ignore_checks: [WS5000]}}  # X-Ray

Parameters:
  SearchFunction:
    Description: The twinrank stack's output of the same name.
    Type: String

Resources:
  Search:
    Type: AWS::Serverless::StateMachine
    Properties:
      DefinitionUri: search.asl.json
      DefinitionSubstitutions: {SearchFunction: !Ref SearchFunction}
      Policies:
        - LambdaInvokePolicy: {FunctionName: !Ref SearchFunction}

Outputs:
  StateMachine:
    Value: !Ref Search
